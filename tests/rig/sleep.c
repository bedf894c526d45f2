// SPDX-License-Identifier: GPL-2.0-only
/* In place of kmod/sleep.c: the same queue and summary, with a futex where the module has a task. */
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "rig.h"

static void summarise(struct rig_heap *heap, u64 offset)
{
	u32 bucket = uo_wait_bucket(offset), summary = 0, i;

	for (i = 0; i < heap->nr_sleepers; i++) {
		const struct rig_sleeper *sleeper = &heap->sleepers[i];
		u32 key = uo_wait_key(sleeper->offset);

		if (READ_ONCE(sleeper->queued) && uo_wait_bucket(sleeper->offset) == bucket)
			summary = !summary || summary == key ? key : UO_WAIT_SEVERAL;
	}
	WRITE_ONCE(*uo_wait_entry(&heap->region, bucket), summary);
}

static struct rig_sleeper *enqueue(struct rig_heap *heap, u64 offset, bool counted)
{
	struct rig_sleeper *sleeper = heap->sleepers;

	pthread_mutex_lock(&heap->sleep_lock);
	while (smp_load_acquire(&sleeper->ticket))
		if (++sleeper == heap->sleepers + RIG_SLEEPERS)
			__builtin_trap();
	heap->nr_sleepers = max_t(u32, heap->nr_sleepers, sleeper - heap->sleepers + 1);
	sleeper->offset = offset;
	sleeper->counted = counted;
	WRITE_ONCE(sleeper->ticket, ++heap->last_ticket);
	WRITE_ONCE(sleeper->queued, true);
	summarise(heap, offset);
	pthread_mutex_unlock(&heap->sleep_lock);
	smp_mb(); /* pairs with the waker's fence */
	return sleeper;
}

/* Returns false if it was not queued. */
static bool dequeue(struct rig_heap *heap, struct rig_sleeper *sleeper)
{
	bool queued = READ_ONCE(sleeper->queued);
	u64 offset = sleeper->offset;

	smp_store_release(&sleeper->queued, false); /* pairs with block() */
	summarise(heap, offset);
	return queued;
}

static int block(struct rig_sleeper *sleeper, u64 deadline)
{
	u64 nanoseconds = deadline & ~UO_REALTIME;
	struct timespec time = { (time_t)(nanoseconds / 1000000000),
				 (long)(nanoseconds % 1000000000) };
	int op = FUTEX_WAIT_BITSET | (deadline & UO_REALTIME ? FUTEX_CLOCK_REALTIME : 0);

	while (smp_load_acquire(&sleeper->queued))
		if (syscall(SYS_futex, &sleeper->queued, op, true,
			    deadline == UO_FOREVER ? NULL : &time, NULL, FUTEX_BITSET_MATCH_ANY) &&
		    errno != EAGAIN)
			return -errno;
	return 0;
}

int uo_sleep_once(const struct uo_access *access, const struct uo_sleep_args *args)
{
	struct rig_heap *heap = rig_heap_of(access->region);
	struct rig_sleeper *sleeper = enqueue(heap, args->offset, access->writable);
	void *word = heap->region.memory.objects + args->offset;
	u64 seen = args->size == 4 ? READ_ONCE(*(u32 *)word) : READ_ONCE(*(u64 *)word);
	int err = -EAGAIN;

	if (seen == args->expected && READ_ONCE(heap->region.header->deaths) == args->deaths)
		err = block(sleeper, args->deadline);
	if (err) {
		pthread_mutex_lock(&heap->sleep_lock);
		if (!dequeue(heap, sleeper) || err == -EAGAIN)
			err = 0;
		pthread_mutex_unlock(&heap->sleep_lock);
	}
	smp_store_release(&sleeper->ticket, 0); /* pairs with enqueue() */
	return err;
}

/* The oldest sleeper on *@offset, or on anything, that a waker with @count left would wake. */
static struct rig_sleeper *next_to_wake(struct rig_heap *heap, const u64 *offset, u32 count)
{
	struct rig_sleeper *oldest = NULL, *sleeper;

	for (sleeper = heap->sleepers; sleeper < heap->sleepers + heap->nr_sleepers; sleeper++)
		if (READ_ONCE(sleeper->queued) && (!offset || sleeper->offset == *offset) &&
		    (count || !sleeper->counted) && (!oldest || sleeper->ticket < oldest->ticket))
			oldest = sleeper;
	return oldest;
}

static int wake(struct rig_heap *heap, const u64 *offset, u32 count)
{
	struct rig_sleeper *woken[RIG_SLEEPERS], *sleeper;
	int i, nr_woken = 0;

	pthread_mutex_lock(&heap->sleep_lock);
	while ((sleeper = next_to_wake(heap, offset, count))) {
		count -= sleeper->counted;
		dequeue(heap, sleeper);
		woken[nr_woken++] = sleeper;
	}
	pthread_mutex_unlock(&heap->sleep_lock);
	for (i = 0; i < nr_woken; i++)
		syscall(SYS_futex, &woken[i]->queued, FUTEX_WAKE, 1, NULL, NULL, 0);
	return nr_woken;
}

int uo_sleep_wake(struct uo_region *region, u64 offset, u32 count)
{
	return wake(rig_heap_of(region), &offset, count);
}

void rig_wake_all(struct rig_heap *heap)
{
	wake(heap, NULL, UO_ALL);
}

int uo_sleep_count(struct uo_region *region, u64 offset)
{
	struct rig_heap *heap = rig_heap_of(region);
	int count = 0;
	u32 i;

	pthread_mutex_lock(&heap->sleep_lock);
	for (i = 0; i < heap->nr_sleepers; i++)
		count += READ_ONCE(heap->sleepers[i].queued) && heap->sleepers[i].offset == offset;
	pthread_mutex_unlock(&heap->sleep_lock);
	return count;
}
