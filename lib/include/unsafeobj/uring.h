/* SPDX-License-Identifier: MIT */
/*
 * Operations through io_uring. Only programs that include this header need liburing.
 *
 * The operations must stay in place until their completion, whose res is what uo_call() or
 * uo_batch() would return. As usual, only linked SQEs run in order. UO_OP_PARK is refused.
 *
 * user_data starts as the operation's address; if you change it, keep it unique among those in
 * flight. Give IOSQE_ASYNC to an operation that is linked or drained behind a request that may
 * block: Linux 6.10 to 6.13 otherwise lose its SQE when the ring moves on, and it gets ECANCELED.
 */
#ifndef UNSAFEOBJ_URING_H
#define UNSAFEOBJ_URING_H

#include <liburing.h>
#include <string.h>
#include <unsafeobj.h>

UO_HELPER_ void uo_prep_(struct io_uring_sqe *sqe, int fd, uint32_t command, const void *arg)
{
	struct uo_ring_cmd cmd = { (uintptr_t)arg, 0 };

	io_uring_prep_rw(IORING_OP_URING_CMD, sqe, fd, NULL, 0, 0);
	sqe->cmd_op = command;
	sqe->user_data = cmd.arg;
	uo_store_fence(); /* pairs with uo_uring_is_stale() in the module */
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), &cmd, sizeof(cmd));
}

/* @fd is uo_fd(), or its index among the ring's files if the SQE then gets IOSQE_FIXED_FILE. */
static inline void uo_prep_op(struct io_uring_sqe *sqe, int fd, struct uo_op *op)
{
	uo_prep_(sqe, fd, UO_IOC_OP, op);
}

static inline void uo_prep_batch(struct io_uring_sqe *sqe, int fd,
				 const struct uo_batch_args *batch)
{
	uo_prep_(sqe, fd, UO_IOC_BATCH, batch);
}

#endif
