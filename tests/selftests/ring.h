/* SPDX-License-Identifier: GPL-2.0-only */
/* An io_uring for tests, where they are built with liburing. */
#if defined(WITH_URING) && !defined(UO_TEST_RING_H)
#define UO_TEST_RING_H

#include <unsafeobj/uring.h>

#include "probe.h"

/* This process's ring. */
static inline struct io_uring *the_ring(void)
{
	static struct io_uring ring;
	static pid_t owner;

	if (owner != getpid())
		MUST(!io_uring_queue_init(64, &ring, 0));
	owner = getpid();
	return &ring;
}

/* Submits what is prepared, and returns the result of the next completion. */
static inline int ring_result(void)
{
	struct io_uring_cqe *cqe;
	int result;

	MUST(io_uring_submit(the_ring()) >= 0 && !io_uring_wait_cqe(the_ring(), &cqe));
	result = cqe->res;
	io_uring_cqe_seen(the_ring(), cqe);
	return with_errno(result);
}

#endif
