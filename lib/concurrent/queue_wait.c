// SPDX-License-Identifier: MIT
/*
 * Waiting for a message or for room, asleep or through a poller. Each has a word, its bell.
 *
 * A waiter reads the death count, arms the bell, looks at the queue again and sleeps on both.
 * Whoever publishes a message or moves the head then reads the bell, so one of the two sees the
 * other. A ring changes an armed bell, which stops those about to sleep, and wakes one sleeper and
 * every watch. Senders may finish out of order, so a receiver that leaves work behind rings again.
 * Whoever dies owing a ring wakes everybody by dying.
 *
 * A bell that nobody answers falls silent. So a busy event loop costs its peers no system call
 * until it has drained the queue, and the call that tells it so arms the bell again.
 */
#include <sys/param.h>

#include "../inject.h"
#include "queue.h"

/* Nanoseconds of slip: for each message of the last batch; at most for each slot; and in all. */
#define SLIP_PER_MESSAGE 128
#define SLIP_PER_SLOT 16
#define SLIP_MAX 4096

/* Returns the value to sleep on. The fence pairs with the volatile change before each ring(). */
static uint64_t arm(uint64_t *bell)
{
	uint64_t old, armed;

	do {
		old = uo_get(bell);
		armed = (old & BELL_STATE) == BELL_ARMED ? old :
							   (old | BELL_STATE) + 1 + BELL_ARMED;
	} while (armed != old && !uo_cas(bell, old, armed));
	uo_full_fence();
	uo_inject("queue.wait.armed");
	return armed;
}

/* The bell falls silent only after a wake that found nobody, so a slow ringer holds up no other. */
void uo_queue_ring(struct uo_heap *heap, uint64_t *bell, uint64_t old)
{
	uint64_t rung = (old & ~BELL_STATE) | BELL_RUNG;

	if (old != rung)
		uo_cas(bell, old, rung);
	uo_inject("queue.ring.rung");
	if (uo_wake(heap, bell, 1))
		return;
	uo_inject("queue.ring.unheard");
	uo_cas(bell, rung, (rung | BELL_STATE) + 1);
}

/*
 * A caller that has caught up with a stream would poll the very line that its peer is writing, and
 * make every message cost both a cache miss. So it stands back and lets a batch build up, for a
 * time that follows the size of the last batch. An exchange of single messages never does.
 */
static void slip(const struct call *call, unsigned int what)
{
	struct uo_queue *queue = call->queue;
	uint32_t batch = (uint32_t)call->head - uo_get(&queue->last_wait[what]);
	uint32_t most = MIN(queue->capacity * SLIP_PER_SLOT, SLIP_MAX);
	uo_deadline until;

	uo_put(&queue->last_wait[what], (uint32_t)call->head);
	if (batch < 2)
		return;
	until = uo_after(MIN((batch - 1ULL) * SLIP_PER_MESSAGE, most));
	while (!uo_expired(until))
		;
}

int uo_queue_wait(struct call *call, int (*attempt)(struct call *), unsigned int what,
		  uo_deadline deadline)
{
	struct uo_queue *queue = call->queue;
	uint64_t *bell = &queue->object->bells[what], armed;
	int result = -EAGAIN;
	uint32_t deaths;

	if (deadline != UO_NOW)
		slip(call, what);
	else if (!uo_get(&queue->object->watches[what]))
		return uo_fail(-ETIMEDOUT, NULL);
	while (result == -EAGAIN) {
		if (uo_expired(deadline) || !uo_spin(call->word, 8, call->old, deadline)) {
			deaths = uo_deaths(queue->heap);
			armed = arm(bell);
			result = attempt(call);
			if (result != -EAGAIN)
				break;
			if (uo_expired(deadline))
				return uo_fail(-ETIMEDOUT, NULL);
			uo_inject("queue.wait.sleepy");
			result = uo_sleep(queue->heap, bell, 8, armed, deaths, deadline) ?:
					 check_live(queue);
			if (result)
				break;
			uo_inject("queue.wait.woken");
		}
		result = attempt(call);
	}
	return result;
}

static int check_watch(const struct uo_queue *queue, unsigned int what)
{
	if (what > UO_QUEUE_ROOM)
		return uo_fail(-EINVAL,
			       "a queue is watched for UO_QUEUE_MESSAGES or UO_QUEUE_ROOM");
	return uo_self(queue->heap) ? check_live(queue) : -errno;
}

int uo_queue_watch(struct uo_queue *queue, int poller, unsigned int what, uint64_t cookie)
{
	int error = check_watch(queue, what) ?:
			    uo_watch(queue->heap, poller, &queue->object->bells[what], cookie);

	if (!error)
		uo_fetch_add(&queue->object->watches[what], 1);
	return error;
}

int uo_queue_unwatch(struct uo_queue *queue, int poller, unsigned int what)
{
	int error = check_watch(queue, what) ?:
			    uo_unwatch(queue->heap, poller, &queue->object->bells[what]);

	if (!error)
		uo_fetch_add(&queue->object->watches[what], -1);
	return error;
}
