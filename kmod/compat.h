/* SPDX-License-Identifier: GPL-2.0-only */
/* Every difference between the kernels that the module builds for, from 6.1 on. */
#ifndef UO_COMPAT_H
#define UO_COMPAT_H

#include <linux/mm.h>
#include <linux/ns_common.h>
#include <linux/sched/mm.h>
#include <linux/shmem_fs.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0) || !defined(CONFIG_64BIT) || defined(__BIG_ENDIAN)
#error "unsafeobj needs a 64-bit, little-endian Linux 6.1 or later"
#endif
#if !defined(CONFIG_TMPFS) || !defined(CONFIG_IPC_NS)
#error "unsafeobj needs a kernel with CONFIG_TMPFS and CONFIG_IPC_NS"
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 3, 0)
#define vm_flags_mod(vma, set, clear) ((vma)->vm_flags = ((vma)->vm_flags | (set)) & ~(clear))
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 8, 0)
#include <linux/io_uring.h>
#else
#include <linux/io_uring/cmd.h>
#include <linux/rseq.h>
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 4, 0)
#define uo_uring_payload(command) ((command)->cmd)
#else
#define uo_uring_payload(command) ((const void *)(command)->sqe->cmd)
#endif

/*
 * From 6.10 to 6.13 a command without IOSQE_ASYNC keeps pointing into the submission ring, where
 * its SQE may since have been reused. That is mended below for a command that we put off ourselves.
 * One that waited for a link can only be recognised, by its user_data, and refused.
 */
#define UO_URING_BORROWS_SQE                               \
	(LINUX_VERSION_CODE >= KERNEL_VERSION(6, 10, 0) && \
	 LINUX_VERSION_CODE < KERNEL_VERSION(6, 14, 0))

static inline bool uo_uring_is_stale(struct io_uring_cmd *command)
{
#if UO_URING_BORROWS_SQE
	smp_rmb(); /* pairs with uo_prep_(): who saw a new payload sees its user_data */
	return READ_ONCE(command->sqe->user_data) != cmd_to_io_kiocb(command)->cqe.user_data;
#else
	return false;
#endif
}

static inline int uo_uring_finish(struct io_uring_cmd *command, int ret, unsigned int issue_flags)
{
#if UO_URING_BORROWS_SQE
	void *copy = cmd_to_io_kiocb(command)->async_data;

	if (ret == -EAGAIN && command->sqe != copy)
		command->sqe = memcpy(copy, command->sqe, sizeof(*command->sqe));
#endif
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 12, 0)
	/* These take a positive return for a failure, and may never complete the command. */
	if (ret > 0) {
		io_uring_cmd_done(command, ret, 0, issue_flags);
		return -EIOCBQUEUED;
	}
#endif
	return ret;
}

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 19, 0)
#define uo_rseq_restart() rseq_preempt(current)
#else
#define uo_rseq_restart() rseq_force_update()
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 18, 0)
#define uo_ns_refs(ns) refcount_read(&(ns)->count)
#else
#define uo_ns_refs(ns) refcount_read(&(ns)->__ns_ref)
#endif

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 10, 0)
#define uo_find_unmapped_area(...) current->mm->get_unmapped_area(__VA_ARGS__)
#elif LINUX_VERSION_CODE < KERNEL_VERSION(6, 19, 0)
#define uo_find_unmapped_area(...) mm_get_unmapped_area(current->mm, __VA_ARGS__)
#else
#define uo_find_unmapped_area(...) mm_get_unmapped_area(__VA_ARGS__)
#endif

#ifdef mk_vma_flags
#define UO_SHMEM_NORESERVE mk_vma_flags(VMA_NORESERVE_BIT)
#else
#define UO_SHMEM_NORESERVE VM_NORESERVE
#endif

#endif
