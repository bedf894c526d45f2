// SPDX-License-Identifier: GPL-2.0-only
/* Counters, against the shared atomic add that they replace. */
#include <dlfcn.h>

#include "bench.h"

#define PADDING \
	16 /* words between two processes' sums: two cache lines, as some CPUs fetch pairs */

struct counters {
	struct uo_counter of[2];
	unsigned int mask; /* process id & mask picks one */
};

static void add(void *state, unsigned int id, uint64_t count)
{
	const struct counters *counters = state;
	const struct uo_counter counter = counters->of[id & counters->mask];

	while (count--)
		uo_counter_add(counter, 1);
}

static void add_by_symbol(void *state, unsigned int id, uint64_t count)
{
	int (*symbol)(struct uo_counter, int64_t) = dlsym(RTLD_DEFAULT, "uo_counter_add");
	const struct uo_counter counter = ((struct counters *)state)->of[0];

	while (count--)
		symbol(counter, 1);
}

static double count_with(const struct row *row, work_fn *work, unsigned int mask)
{
	struct uo_heap *heap = bench_heap(0);
	struct counters counters = { { uo_counter(heap, "a"), uo_counter(heap, "b") }, mask };
	double time = race(row, work, &counters);
	int64_t a, b;

	MUST(!uo_counter_read(counters.of[0], &a) && !uo_counter_read(counters.of[1], &b));
	MUST((uint64_t)(a + b) == row->count * row->procs);
	return time;
}

static double one_counter(const struct row *row)
{
	return count_with(row, add, 0);
}

static double one_counter_by_symbol(const struct row *row)
{
	return count_with(row, add_by_symbol, 0);
}

static double two_counters(const struct row *row)
{
	return count_with(row, add, 1);
}

static double alone(const struct row *row)
{
	struct row single = *row;

	single.procs = 1;
	return one_counter(&single);
}

static void xadd(void *state, unsigned int id, uint64_t count)
{
	while (count--)
		__atomic_fetch_add((uint64_t *)state, 1, __ATOMIC_RELAXED);
}

static void xadd_padded(void *state, unsigned int id, uint64_t count)
{
	xadd((uint64_t *)state + (size_t)id * PADDING, id, count);
}

static double words_with(const struct row *row, work_fn *work)
{
	uint64_t *words = bench_shared(sizeof(*words) * PADDING * row->procs), sum = 0;
	double time = race(row, work, words);
	size_t id;

	for (id = 0; id < row->procs; id++)
		sum += words[id * PADDING];
	MUST(sum == row->count * row->procs);
	return time;
}

static double one_word(const struct row *row)
{
	return words_with(row, xadd);
}

static double padded_words(const struct row *row)
{
	return words_with(row, xadd_padded);
}

ROW(counter_add_1, one_counter, one_word, "lock xadd", 8, 20000000);
ROW(counter_add_2, one_counter, one_word, "lock xadd on one word", 20, 20000000, 2, .sweeps = true);
ROW(counter_add_padded_2, one_counter, padded_words, "lock xadd, a line per process", 8, 20000000,
    2, .sweeps = true);
ROW(counter_neighbours, two_counters, alone, "one of the two counters alone", 0.8, 100000000, 2);
ROW(counter_add_symbol, one_counter_by_symbol, one_word, "lock xadd; ours not inlined", 0,
    20000000);

static void read_counter(void *state, unsigned int id, uint64_t count)
{
	const struct uo_counter counter = *(struct uo_counter *)state;
	int64_t sum;

	while (count--)
		MUST(!uo_counter_read(counter, &sum) && sum == 7);
}

static double reading(const struct row *row)
{
	struct uo_counter counter = uo_counter(bench_heap(0), "a");

	uo_counter_add(counter, 7);
	return race(row, read_counter, &counter);
}

ROW(counter_read, reading, one_word, "lock xadd, for scale", 0, 10000000);
