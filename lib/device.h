/* SPDX-License-Identifier: MIT */
/* Every call on the device. Each returns a negative errno, and sets neither errno nor uo_error(). */
#ifndef UO_DEVICE_H
#define UO_DEVICE_H

#include <stddef.h>
#include <stdint.h>

int uo_device_open(int mode);
int uo_device_dup(int fd);
void uo_device_close(int fd);
int uo_device_call(int fd, unsigned int command, const void *arg);
int uo_device_map(int fd, uint64_t offset, size_t size, int protection, void **address);
void uo_device_unmap(const void *address, size_t size);

#endif
