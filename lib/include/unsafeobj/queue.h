/* SPDX-License-Identifier: MIT */
/*
 * Bounded queues of byte messages or refs, for any number of senders and receivers. Messages leave
 * in the order in which their senders claimed slots, none torn and none twice, whoever dies. A
 * sender that dies in its call has sent the whole message or nothing. A receiver that dies in its
 * call takes at most that one message with it.
 *
 * Deadlines and EINTR are as in <unsafeobj/wait.h>. A call fails with ESTALE if the queue has been
 * freed, and with EUCLEAN if something else has written over it.
 */
#ifndef UNSAFEOBJ_QUEUE_H
#define UNSAFEOBJ_QUEUE_H

#include <unsafeobj/name.h>
#include <unsafeobj/wait.h>

UO_BEGIN_

#define UO_QUEUE_MAX_CAPACITY (1U << 24)
#define UO_QUEUE_MAX_SIZE (1U << 30)

/* A handle. Threads may share it, and a forked child inherits it. */
struct uo_queue;

/*
 * Finds the queue @name, or makes it in one step. It holds @capacity messages, each a ref or else
 * up to @max_size bytes. EEXIST if the queue that has the name is of another shape. A null @name
 * makes a queue with no name.
 */
UO_API struct uo_queue *uo_queue_open(struct uo_heap *heap, const char *name, size_t capacity,
				      size_t max_size);
UO_API struct uo_queue *uo_queue_open_refs(struct uo_heap *heap, const char *name, size_t capacity);

/* A queue that exists, of any shape, or EPROTOTYPE. A reader may do this, and uo_queue_stat(). */
UO_API struct uo_queue *uo_queue_find(struct uo_heap *heap, const char *name);
UO_API struct uo_queue *uo_queue_of(struct uo_heap *heap, uo_ref ref);

/* Frees the handle, which may be null. The queue itself goes with uo_delete() or uo_free(). */
UO_API void uo_queue_close(struct uo_queue *queue);

/* Waits for room, and sends a copy of @message. EMSGSIZE if it is above the queue's max_size. */
UO_API int uo_queue_send(struct uo_queue *queue, const void *message, size_t size,
			 uo_deadline deadline);

/*
 * Waits for a message, copies it to @buffer and returns its size, which may be 0. If that is above
 * @size the call fails with EMSGSIZE, and the message stays first in the queue. Any of the @size
 * bytes may be overwritten, even by a call that fails.
 */
UO_API int uo_queue_receive(struct uo_queue *queue, void *buffer, size_t size,
			    uo_deadline deadline);

/* The same for a queue of refs. The wrong sort of queue gives EPROTOTYPE, here and above. */
UO_API int uo_queue_send_ref(struct uo_queue *queue, uo_ref ref, uo_deadline deadline);
UO_API int uo_queue_receive_ref(struct uo_queue *queue, uo_ref *ref, uo_deadline deadline);

#define UO_QUEUE_MESSAGES 0 /* what a receiver waits for */
#define UO_QUEUE_ROOM 1 /* what a sender waits for */

/*
 * Has a uo_poller() report @cookie when @what may have appeared. It is edge-triggered: after this
 * call, after each such event and after each death, receive or send with UO_NOW until ETIMEDOUT.
 */
UO_API int uo_queue_watch(struct uo_queue *queue, int poller, unsigned int what, uint64_t cookie);
UO_API int uo_queue_unwatch(struct uo_queue *queue, int poller, unsigned int what);

struct uo_queue_info {
	uo_ref ref;
	uint32_t capacity;
	uint32_t max_size; /* 8 for refs */
	uint32_t depth; /* slots claimed by senders, and not yet passed by a receiver */
	uint32_t senders; /* threads asleep until there is room */
	uint32_t receivers; /* threads asleep until there is a message */
	bool refs;
};

/* It delays nobody, so on a busy queue the figures are of slightly different moments. */
UO_API int uo_queue_stat(const struct uo_queue *queue, struct uo_queue_info *info);

UO_END_

#endif
