/* SPDX-License-Identifier: GPL-2.0-only */
/* The work that alloc.c and its Boost peer both do. */
#ifndef UO_BENCH_ALLOC_H
#define UO_BENCH_ALLOC_H

#include <stdio.h>

#include "bench.h"

#define HELD 100
#define NAMES 1000
#define NAME_SIZE 24

struct block {
	uint64_t words[8];
};

static inline void make_names(char (*names)[NAME_SIZE])
{
	int i;

	for (i = 0; i < NAMES; i++)
		snprintf(names[i], NAME_SIZE, "object-%d", i);
}

/* Visits the names in an order that is not the one they were made in. */
static inline unsigned int next_name(unsigned int index)
{
	return index + 387 < NAMES ? index + 387 : index + 387 - NAMES;
}

UO_BEGIN_
double boost_alloc_free(const struct row *row);
double boost_find_name(const struct row *row);
UO_END_

#endif
