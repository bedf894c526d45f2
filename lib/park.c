// SPDX-License-Identifier: MIT
/*
 * Parkers.
 *
 * Before it sleeps, the parking thread swaps into the word the way in which it will, and sleeps
 * only while the word still says so. An unpark swaps the permit in, and so learns whom to wake and
 * how. If the swap comes first, the sleep does not start; if the sleep does, the swap sees it. An
 * unparker that dies before its wake-up has left the permit, and its death wakes the module's
 * sleepers.
 */
#include <linux/futex.h>
#include <linux/time_types.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "internal.h"

#ifdef SYS_futex_time64
#define FUTEX_CALL SYS_futex_time64
#else
#define FUTEX_CALL SYS_futex
#endif

static int sleep_in_futex(uo_parker *parker, uo_deadline deadline)
{
	uint64_t nanoseconds = deadline & ~UO_REALTIME;
	struct __kernel_timespec time = { (int64_t)(nanoseconds / 1000000000),
					  (int64_t)(nanoseconds % 1000000000) };
	int clock = deadline & UO_REALTIME ? FUTEX_CLOCK_REALTIME : 0;

	if (!syscall(FUTEX_CALL, parker, FUTEX_WAIT_BITSET | clock, UO_PARKER_IN_FUTEX,
		     deadline == UO_FOREVER ? NULL : &time, NULL, FUTEX_BITSET_MATCH_ANY))
		return 0;
	return errno == EAGAIN ? 0 : -errno;
}

static int park(struct uo_heap *heap, uo_parker *parker, uo_deadline deadline, uint32_t asleep)
{
	int error = deadline == UO_NOW ? -ETIMEDOUT : 0;

	if (!heap->writable_)
		return uo_fail(-EACCES, NULL);
	if (uo_get(parker) == UO_PARKER_EMPTY)
		uo_spin(parker, sizeof(*parker), UO_PARKER_EMPTY, deadline);
	for (;;) {
		uint32_t state = uo_get(parker);

		if (state == UO_PARKER_PERMIT || error) {
			if (uo_swap(parker, UO_PARKER_EMPTY) == UO_PARKER_PERMIT)
				return 0;
			if (error)
				return uo_fail(error, NULL);
		} else if (state == asleep || uo_cas(parker, state, asleep)) {
			uo_inject("park.announced");
			error = asleep == UO_PARKER_IN_FUTEX ?
					sleep_in_futex(parker, deadline) :
					uo_sleep(heap, parker, sizeof(*parker), asleep,
						 uo_deaths(heap), deadline);
			uo_inject("park.woken");
		}
	}
}

int uo_park(struct uo_heap *heap, uo_parker *parker, uo_deadline deadline)
{
	return park(heap, parker, deadline, UO_PARKER_IN_MODULE);
}

int uo_park_futex(struct uo_heap *heap, uo_parker *parker, uo_deadline deadline)
{
	return park(heap, parker, deadline, UO_PARKER_IN_FUTEX);
}

static int wake_futex(uo_parker *parker)
{
	long woken = syscall(FUTEX_CALL, parker, FUTEX_WAKE, UO_ALL, NULL, NULL, 0);

	return woken < 0 ? uo_fail(-errno, NULL) : (int)woken;
}

int uo_unpark_futex(uo_parker *parker)
{
	int woken = wake_futex(parker);

	return woken < 0 ? woken : 0;
}

/* Each frame between a caller and the kernel costs a mispredicted return after a task switch. */
inline __attribute__((always_inline)) int uo_give_permit(struct uo_heap *heap, uo_parker *parker)
{
	uint32_t state;

	if (!heap->writable_)
		return uo_fail(-EACCES, NULL);
	uo_inject("unpark.begun");
	state = uo_swap(parker, UO_PARKER_PERMIT);
	uo_inject("unpark.swapped");
	/* Whoever left a permit here may have stopped short of its wake-up. */
	if (state == UO_PARKER_IN_MODULE || state == UO_PARKER_PERMIT)
		return uo_wake(heap, parker, UO_ALL);
	return state == UO_PARKER_IN_FUTEX ? wake_futex(parker) : 0;
}

int uo_unpark(struct uo_heap *heap, uo_parker *parker)
{
	int woken = uo_give_permit(heap, parker);

	return woken < 0 ? woken : 0;
}
