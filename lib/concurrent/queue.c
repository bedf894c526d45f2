// SPDX-License-Identifier: MIT
/*
 * Sending and receiving. tests/models/queue.pml is a model of this file and queue_wait.c.
 *
 * A position is a lap above a slot's index, and is never used twice. The state of a slot is
 *
 *	n * lap			filled n times: it has the message of lap n - 1
 *	n * lap | VOID		the same, but that message is gone or never came
 *	token | HELD		that client is changing the slot
 *
 * A sender claims the first unclaimed position with one CAS on its slot, if the head has passed
 * the position a lap before. So positions are claimed in order, a slot that is held is held for a
 * position that the head has yet to pass, and a late CAS fails. It then writes and publishes.
 *
 * A receiver of bytes holds nothing. It copies the message at the head, and then takes it with a
 * CAS on the head. If that succeeds the slot cannot have been claimed again, so the copy is whole;
 * and it succeeds once. A receiver of a ref must also erase it, so it holds the slot and voids it.
 *
 * A receiver that finds the head's slot held by a dead client takes the hold over and voids the
 * slot; if it dies too, it is one more dead holder. Anyone moves the head past a void slot.
 *
 * queue_wait.c has the argument for sleeping.
 *
 * Every index and size that comes from the heap is checked against the handle's copy of the shape.
 */
#include <string.h>

#include "../inject.h"
#include "queue.h"

#define HELD (1ULL << 63)
#define VOID (1ULL << 62)
/* Centuries away, so only damage gets there. */
#define LAST_POSITION (1ULL << 61)

#define PREFETCH_SLOTS 4

/* A call that need not wait runs as one function. x86 prefetches for writing only if asked to. */
#ifdef __x86_64__
#define FLAT __attribute__((flatten, target("prfchw")))
#else
#define FLAT __attribute__((flatten))
#endif

static uint32_t index_of(const struct uo_queue *queue, uint64_t position)
{
	return position & (queue->lap - 1);
}

/* The state, but for VOID, in which a slot awaits the sender of @position. */
static uint64_t unclaimed(const struct uo_queue *queue, uint64_t position)
{
	return position - index_of(queue, position);
}

static uint64_t published(const struct uo_queue *queue, uint64_t position)
{
	return unclaimed(queue, position) + queue->lap;
}

static uint64_t next(const struct uo_queue *queue, uint64_t position)
{
	return index_of(queue, position) + 1 < queue->capacity ? position + 1 :
								 published(queue, position);
}

static bool is_position(const struct uo_queue *queue, uint64_t position)
{
	return index_of(queue, position) < queue->capacity && position < LAST_POSITION;
}

static struct queue_slot *slot_at(const struct uo_queue *queue, uint64_t position)
{
	return (void *)(queue->slots + (size_t)index_of(queue, position) * queue->stride);
}

static bool is_claimed(const struct uo_queue *queue, uint64_t position)
{
	return is_position(queue, position) && (uo_get_volatile(&slot_at(queue, position)->state) &
						~VOID) > unclaimed(queue, position);
}

static int damaged(void)
{
	return uo_fail(-EUCLEAN, "the queue has been overwritten");
}

/* The start of a message of @size bytes at @position. The processor finds the rest by itself. */
static inline __attribute__((always_inline)) void prefetch(const struct uo_queue *queue,
							   uint64_t position, size_t size,
							   bool write)
{
	if (!is_position(queue, position))
		return;
	for (size_t i = 0; i <= LINE && i < sizeof(struct queue_slot) + size; i += LINE) {
		if (write)
			__builtin_prefetch((char *)slot_at(queue, position) + i, 1);
		else
			__builtin_prefetch((char *)slot_at(queue, position) + i, 0);
	}
}

static int blocked(struct call *call, const uint64_t *word, uint64_t old, uint64_t head)
{
	call->word = word;
	call->old = old;
	call->head = head;
	return -EAGAIN;
}

static void fill(struct call *call, uint64_t position)
{
	struct uo_queue *queue = call->queue;
	struct queue_slot *slot = slot_at(queue, position);

	uo_inject("queue.send.claimed");
	uo_put_ordered(&queue->object->tail, next(queue, position));
	uo_inject("queue.send.hinted");
	if (queue->refs) {
		uo_put(&queue->refs[index_of(queue, position)], *(uo_ref *)call->data);
	} else {
		/* Pairs with is_head(): a late receiver that sees this sees that it is late. */
		uo_put_ordered(&slot->size, call->size);
		if (call->size)
			memcpy(slot->bytes, call->data, call->size);
	}
	uo_inject("queue.send.written");
	/* Pairs with the load of the state in try_receive(), and with the fence in queue_wait.c. */
	uo_put_volatile(&slot->state, published(queue, position));
	uo_inject("queue.send.published");
	ring(queue, UO_QUEUE_MESSAGES);
}

static int try_send(struct call *call)
{
	struct uo_queue *queue = call->queue;
	struct queue_object *object = queue->object;
	uint64_t position = uo_get_ordered(&object->tail);
	uint64_t limit = uo_get_ordered(&object->limit);

	for (unsigned int steps = 1;; steps++, position = next(queue, position)) {
		struct queue_slot *slot;
		uint64_t state;

		/* The head is on the receivers' line: go there only when the hints run out. */
		if (uo_unlikely_(position >= limit || !(steps % 64))) {
			/* Pairs with the CAS in pass(): the last lap's copy has been made. */
			uint64_t head = uo_get_ordered(&object->head);

			limit = head + queue->lap;
			if (position == limit)
				return blocked(call, &object->head, head, head);
			if (position > limit)
				return damaged();
			if (position < head)
				position = head;
			uo_inject("queue.send.room");
			uo_put_ordered(&object->limit, limit);
		}
		if (uo_unlikely_(!is_position(queue, position)))
			return damaged();
		slot = slot_at(queue, position);
		state = uo_get_ordered(&slot->state);
		if (uo_unlikely_((state & ~VOID) < unclaimed(queue, position)))
			return damaged();
		uo_inject("queue.send.looked");
		if ((state & ~VOID) == unclaimed(queue, position) &&
		    uo_cas(&slot->state, state, HELD | call->self))
			break;
	}
	fill(call, position);
	/* A receiver had those lines last, and a CAS would stand still until they came back. */
	if (position + PREFETCH_SLOTS < limit)
		prefetch(queue, position + PREFETCH_SLOTS, call->size, true);
	return 0;
}

/* Moves the head on from @position, unless somebody else has. */
static bool pass(struct uo_queue *queue, uint64_t position)
{
	if (!uo_cas(&queue->object->head, position, next(queue, position)))
		return false;
	uo_inject("queue.receive.passed");
	ring(queue, UO_QUEUE_ROOM);
	return true;
}

/* Voids the slot at the head if it is still in @state, and gives up the ref that was there. */
static bool take(struct call *call, uint64_t position, uint64_t state, uo_ref *ref)
{
	struct uo_queue *queue = call->queue;
	struct queue_slot *slot = slot_at(queue, position);

	if (!uo_cas(&slot->state, state, HELD | call->self))
		return false;
	uo_inject("queue.take.held");
	if (queue->refs) {
		*ref = uo_get(&queue->refs[index_of(queue, position)]);
		uo_put(&queue->refs[index_of(queue, position)], UO_NULL);
	}
	uo_inject("queue.take.erased");
	uo_put_ordered(&slot->state, published(queue, position) | VOID);
	uo_inject("queue.take.voided");
	pass(queue, position);
	return true;
}

/* What was read from the slot of @position belongs to it only if the head is still there. */
static bool is_head(const struct uo_queue *queue, uint64_t position)
{
	uo_load_fence();
	return uo_get(&queue->object->head) == position;
}

/* The head's slot is in @state, which is not a message. Returns 0 for another look. */
static int no_message(struct call *call, uint64_t head, uint64_t state)
{
	struct uo_queue *queue = call->queue;
	/* Death first: a live holder could yet publish, and hold the slot again a lap later. */
	bool dead = (state & HELD) && !uo_alive(queue->heap, state & UO_TOKEN_MASK);
	uo_ref lost;

	uo_inject("queue.receive.judged");
	if (!is_head(queue, head))
		return 0;
	if (dead)
		take(call, head, state, &lost);
	else if (state == (published(queue, head) | VOID))
		pass(queue, head);
	else if ((state & HELD) || (state & ~VOID) == unclaimed(queue, head))
		return blocked(call, &slot_at(queue, head)->state, state, head);
	else
		return damaged();
	return 0;
}

static int too_big(const struct call *call, uint64_t size)
{
	if (size > call->queue->max_size)
		return damaged();
	return uo_fail(-EMSGSIZE, "the next message has %u bytes, and the buffer only %zu",
		       (unsigned int)size, call->size);
}

static int try_receive(struct call *call)
{
	struct uo_queue *queue = call->queue;

	for (;;) {
		uint64_t head = uo_get_ordered(&queue->object->head), state, size;
		struct queue_slot *slot;

		if (uo_unlikely_(!is_position(queue, head)))
			return damaged();
		slot = slot_at(queue, head);
		state = uo_get_ordered(&slot->state);
		uo_inject("queue.receive.looked");
		if (uo_unlikely_(state != published(queue, head))) {
			int error = no_message(call, head, state);

			if (error)
				return error;
			continue;
		}
		if (queue->refs) {
			if (take(call, head, state, call->data))
				return 0;
			continue;
		}
		size = uo_get(&slot->size);
		if (uo_unlikely_(size > call->size || size > queue->max_size)) {
			if (is_head(queue, head))
				return too_big(call, size);
			continue;
		}
		/* Not straight after a wait, when the slots ahead are still the sender's. */
		if ((uint32_t)head != uo_get(&queue->last_wait[UO_QUEUE_MESSAGES]))
			prefetch(queue, head + PREFETCH_SLOTS, size, false);
		if (size)
			memcpy(call->data, slot->bytes, size);
		uo_inject("queue.receive.copied");
		if (pass(queue, head))
			return size;
	}
}

static int begin(struct call *call, bool refs)
{
	struct uo_queue *queue = call->queue;

	if (uo_unlikely_(!!queue->refs != refs))
		return uo_fail(-EPROTOTYPE, "the queue holds %s",
			       refs ? "bytes, not refs" : "refs, not bytes");
	call->self = uo_self(queue->heap);
	return uo_likely_(call->self) ? check_live(queue) : -errno;
}

static int send(struct uo_queue *queue, bool refs, const void *data, size_t size,
		uo_deadline deadline)
{
	struct call call = { .queue = queue, .data = (void *)data, .size = size };
	int result = begin(&call, refs);

	if (uo_unlikely_(result))
		return result;
	if (uo_unlikely_(size > queue->max_size))
		return uo_fail(-EMSGSIZE, "the message has %zu bytes, and the queue takes up to %u",
			       size, queue->max_size);
	result = try_send(&call);
	return result == -EAGAIN ? uo_queue_wait(&call, try_send, UO_QUEUE_ROOM, deadline) : result;
}

static int receive(struct uo_queue *queue, bool refs, void *data, size_t size, uo_deadline deadline)
{
	struct call call = { .queue = queue, .data = data, .size = size };
	struct queue_object *object = queue->object;
	int result = begin(&call, refs);

	if (uo_unlikely_(result))
		return result;
	result = try_receive(&call);
	if (result == -EAGAIN)
		result = uo_queue_wait(&call, try_receive, UO_QUEUE_MESSAGES, deadline);
	if (uo_unlikely_(uo_get_volatile(&object->bells[UO_QUEUE_MESSAGES]) & BELL_STATE) &&
	    (result >= 0 || result == -EMSGSIZE) &&
	    is_claimed(queue, uo_get_volatile(&object->head)))
		ring(queue, UO_QUEUE_MESSAGES);
	return result;
}

FLAT int uo_queue_send(struct uo_queue *queue, const void *message, size_t size,
		       uo_deadline deadline)
{
	return send(queue, false, message, size, deadline);
}

FLAT int uo_queue_receive(struct uo_queue *queue, void *buffer, size_t size, uo_deadline deadline)
{
	return receive(queue, false, buffer, size, deadline);
}

FLAT int uo_queue_send_ref(struct uo_queue *queue, uo_ref ref, uo_deadline deadline)
{
	if (uo_unlikely_(ref && !uo_is_live(queue->heap, ref)))
		return uo_fail(-ENXIO, "the ref to send names no live object of this heap");
	return send(queue, true, &ref, sizeof(ref), deadline);
}

FLAT int uo_queue_receive_ref(struct uo_queue *queue, uo_ref *ref, uo_deadline deadline)
{
	return receive(queue, true, ref, sizeof(*ref), deadline);
}

int uo_queue_stat(const struct uo_queue *queue, struct uo_queue_info *info)
{
	const struct queue_object *object = queue->object;
	uint64_t head = uo_get_ordered(&object->head), tail = uo_get_ordered(&object->tail), depth;
	int senders = uo_sleepers(queue->heap, &object->bells[UO_QUEUE_ROOM]);
	int receivers = uo_sleepers(queue->heap, &object->bells[UO_QUEUE_MESSAGES]);

	if (senders < 0 || receivers < 0)
		return senders < 0 ? senders : receivers;
	if (tail < head)
		tail = head;
	depth = (tail / queue->lap - head / queue->lap) * queue->capacity + index_of(queue, tail) -
		index_of(queue, head);
	for (; depth < queue->capacity && is_claimed(queue, tail); tail = next(queue, tail))
		depth++;
	*info = (struct uo_queue_info){
		.ref = queue->ref,
		.capacity = queue->capacity,
		.max_size = queue->max_size,
		.depth = depth < queue->capacity ? depth : queue->capacity,
		.senders = senders,
		.receivers = receivers,
		.refs = queue->refs,
	};
	return check_live(queue);
}
