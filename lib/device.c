// SPDX-License-Identifier: MIT
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unsafeobj/ioctl.h>

#include "device.h"

static int result(int ret)
{
	return ret < 0 ? -errno : ret;
}

int uo_device_open(int mode)
{
	return result(open(UO_DEVICE, mode | O_CLOEXEC));
}

int uo_device_dup(int fd)
{
	return result(fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

void uo_device_close(int fd)
{
	close(fd);
}

int uo_device_call(int fd, unsigned int command, const void *arg)
{
	return result(ioctl(fd, command, arg));
}

int uo_device_map(int fd, uint64_t offset, size_t size, int protection, void **address)
{
	void *mapping = mmap(NULL, size, protection, MAP_SHARED, fd, (off_t)offset);

	if (mapping == MAP_FAILED)
		return -errno;
	*address = mapping;
	return 0;
}

void uo_device_unmap(const void *address, size_t size)
{
	if (address)
		munmap((void *)address, size);
}
