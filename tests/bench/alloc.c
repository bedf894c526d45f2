// SPDX-License-Identifier: GPL-2.0-only
/* Allocating and finding by name, against Boost.Interprocess. */
#include "alloc.h"

UO_LAYOUT(block, UO_FIELD(words));

static void alloc_free(void *heap, unsigned int id, uint64_t count)
{
	struct block *held[HELD];
	uint64_t done, i;

	for (done = 0; done < (count ?: HELD); done += HELD) {
		for (i = 0; i < HELD; i++) {
			held[i] = uo_new(heap, block);
			held[i]->words[0] = i;
		}
		for (i = 0; i < HELD; i++)
			MUST(held[i]->words[0] == i && !uo_free(heap, uo_ref_of(heap, held[i])));
	}
}

static double allocating(const struct row *row)
{
	return race(row, alloc_free, bench_heap(0));
}

static char names[NAMES][NAME_SIZE];

static void find_name(void *heap, unsigned int id, uint64_t count)
{
	unsigned int index = id;

	for (count = count ?: NAMES; count; count--, index = next_name(index))
		MUST(uo_find(heap, block, names[index])->words[0] == index);
}

static double finding(const struct row *row)
{
	struct uo_heap *heap = bench_heap(0);
	int i;

	make_names(names);
	for (i = 0; i < NAMES; i++)
		uo_find_or_new(heap, block, names[i])->words[0] = i;
	return race(row, find_name, heap);
}

ROW(alloc_free_1, allocating, boost_alloc_free, "Boost.Interprocess", 6, 1000000);
ROW(alloc_free_2, allocating, boost_alloc_free, "Boost.Interprocess", 25, 500000, 2,
    .sweeps = true);
ROW(find_name_1, finding, boost_find_name, "Boost.Interprocess", 4, 1000000);
ROW(find_name_2, finding, boost_find_name, "Boost.Interprocess", 20, 500000, 2, .sweeps = true);
