/* SPDX-License-Identifier: MIT */
/* A queue in the heap, and a handle on one. queue.c says what the words mean. */
#ifndef UO_QUEUE_H
#define UO_QUEUE_H

#include <unsafeobj/queue.h>

/* Processors fetch cache lines in pairs, so words with different writers are two lines apart. */
#define LINE 64
#define OWN_LINES __attribute__((aligned(2 * LINE)))

/* A queue of refs has an array of them after this. Either sort then has its slots, as a tail. */
struct queue_object {
	uint64_t length;
	uint32_t capacity;
	uint32_t max_size;
	/* By UO_QUEUE_MESSAGES and UO_QUEUE_ROOM. They change only when somebody has to wait. */
	uint64_t bells[2];
	uint32_t watches[2]; /* never too low; too high once a watcher has died */

	uint64_t tail OWN_LINES; /* a hint: every position below it has been claimed */
	uint64_t limit; /* a hint: there is room at every position below it */

	uint64_t head OWN_LINES; /* the position of the next message */
};

struct queue_slot {
	uint64_t state;
	uint64_t size;
	char bytes[];
};

/* The shape is checked once and kept here, where no other process can change it. */
struct uo_queue {
	struct uo_heap *heap;
	struct queue_object *object;
	uo_ref ref;
	uo_ref *refs; /* one for each slot, or null in a queue of bytes */
	char *slots;
	uint32_t stride;
	uint32_t capacity;
	uint32_t max_size;
	uint32_t lap; /* the capacity, rounded up to a power of two */
	uint32_t last_wait[2]; /* the low bits of the head when a call last had to wait */
};

/* A send or a receive in progress. */
struct call {
	struct uo_queue *queue;
	uo_token self;
	void *data;
	size_t size;
	/* After EAGAIN: the word that has to change, and the head. */
	const uint64_t *word;
	uint64_t old;
	uint64_t head;
};

/* A bell is a count above these, so that it never returns to the value that a waiter armed. */
#define BELL_ARMED 1 /* somebody may be about to sleep on this value */
#define BELL_RUNG 2 /* some may still be asleep on an earlier one */
#define BELL_STATE 3

void uo_queue_ring(struct uo_heap *heap, uint64_t *bell, uint64_t old);

/* Repeats @attempt, which has failed with EAGAIN, until it does not or the deadline passes. */
int uo_queue_wait(struct call *call, int (*attempt)(struct call *), unsigned int what,
		  uo_deadline deadline);

static inline int check_live(const struct uo_queue *queue)
{
	if (uo_likely_(uo_ref_of(queue->heap, queue->object) == queue->ref))
		return 0;
	return uo_fail(-ESTALE, "the queue has been freed");
}

/* Follows a volatile change that a waiter for @what may care about. */
static inline void ring(const struct uo_queue *queue, unsigned int what)
{
	uint64_t *bell = &queue->object->bells[what], old = uo_get_volatile(bell);

	if (uo_unlikely_(old & BELL_STATE))
		uo_queue_ring(queue->heap, bell, old);
}

#endif
