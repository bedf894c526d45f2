// SPDX-License-Identifier: MIT
/* Deadlines, spinning, and sleeping on a word. */
#include "internal.h"

/* Longer than it takes to wake a sleeping CPU, or two sleepers would never get back to spinning. */
#define SPIN_NS 50000
#define TURNS_PER_CLOCK 32
#define MOST_SKIPS 8191

/* A spin that fails doubles the number of waits that go without; one that pays halves it. */
static _Thread_local struct {
	uint32_t penalty;
	uint32_t skips;
	bool off;
} spinner;

static uint64_t read_clock(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return uo_at(&time, false);
}

uo_deadline uo_after(uint64_t nanoseconds)
{
	uint64_t now = read_clock(CLOCK_MONOTONIC);

	return nanoseconds < UO_REALTIME - now ? now + nanoseconds : UO_FOREVER;
}

bool uo_expired(uo_deadline deadline)
{
	if (deadline == UO_FOREVER || deadline == UO_NOW)
		return deadline == UO_NOW;
	return read_clock(deadline & UO_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC) >=
	       (deadline & ~UO_REALTIME);
}

static bool has_changed(const void *word, size_t size, uint64_t old)
{
	return size == 4 ? uo_get_ordered((const uint32_t *)word) != (uint32_t)old :
			   uo_get_ordered((const uint64_t *)word) != old;
}

static void relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#endif
}

void uo_set_spinning(bool on)
{
	spinner.off = !on;
	spinner.penalty = 0;
	spinner.skips = 0;
}

bool uo_spin(const void *word, size_t size, uint64_t old, uo_deadline deadline)
{
	uo_deadline end = 0;
	unsigned int turn;

	if (spinner.off || deadline == UO_NOW)
		return false;
	if (spinner.skips) {
		spinner.skips--;
		return false;
	}
	for (turn = 1; !has_changed(word, size, old); turn++) {
		relax();
		if (turn % TURNS_PER_CLOCK)
			continue;
		if (uo_expired(deadline))
			return false;
		if (!end)
			end = uo_after(SPIN_NS);
		else if (uo_expired(end))
			break;
	}
	/* A change that came while this thread was preempted is no reward for spinning. */
	if (end && uo_expired(end)) {
		spinner.penalty = (2 * spinner.penalty + 1) & MOST_SKIPS;
		spinner.skips = spinner.penalty;
		return has_changed(word, size, old);
	}
	spinner.penalty /= 2;
	return true;
}

int uo_sleep(struct uo_heap *heap, const void *word, size_t size, uint64_t old, uint32_t deaths,
	     uo_deadline deadline)
{
	struct uo_sleep_args args = {
		.offset = offset_of(heap, word),
		.expected = size == 4 ? (uint32_t)old : old,
		.deadline = deadline,
		.size = (uint32_t)size,
		.deaths = deaths,
	};

	/* A try makes no system call. */
	if (deadline == UO_NOW && !has_changed(word, size, old) && uo_deaths(heap) == deaths)
		return uo_fail(-ETIMEDOUT, NULL);
	return checked(call(heap, UO_IOC_SLEEP, &args));
}

int uo_wait_word(struct uo_heap *heap, const void *word, size_t size, uint64_t old,
		 uo_deadline deadline)
{
	int error = 0;

	if ((size != 4 && size != 8) || (uintptr_t)word & (size - 1))
		return uo_fail(-EINVAL, "only an aligned word of 32 or 64 bits can be waited on");
	if (has_changed(word, size, old) || uo_spin(word, size, old, deadline))
		return 0;
	while (!error) {
		error = uo_sleep(heap, word, size, old, uo_deaths(heap), deadline);
		if (has_changed(word, size, old))
			return 0;
	}
	return error;
}

int uo_wake_(struct uo_heap *heap, const void *word, uint32_t count)
{
	struct uo_wake_args args = { .offset = offset_of(heap, word), .count = count };

	return checked(call(heap, UO_IOC_WAKE, &args));
}

int uo_sleepers(const struct uo_heap *heap, const void *word)
{
	struct uo_wake_args args = { .offset = offset_of(heap, word) };

	return checked(call(heap, UO_IOC_SLEEPERS, &args));
}
