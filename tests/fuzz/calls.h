/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns bytes into calls that are mostly well formed, so that they get past the first checks. */
#ifndef UO_FUZZ_CALLS_H
#define UO_FUZZ_CALLS_H

#include <unsafeobj.h>

struct fuzz_count {
	uint64_t calls, successes;
};

/* How a uo_op or a batch goes in: as an ioctl, or through a ring. */
typedef int fuzz_way(int fd, unsigned int command, const void *arg);

/* Runs the calls that @data spells out, on a heap of their own. Aborts if an invariant breaks. */
void fuzz_calls(const uint8_t *data, size_t size, fuzz_way *other_way, struct fuzz_count *count);

#endif
