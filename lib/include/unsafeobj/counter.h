/* SPDX-License-Identifier: MIT */
/*
 * Counters, which many processes add to without sharing a cache line.
 *
 * A counter is a vector of one or more sums. Each has a cell per CPU, which only an rseq section
 * writes, and an atomic cell for the module and for threads without rseq. A read adds them up: it
 * includes every add that returned before it began. An add orders no other memory access.
 *
 * A handle is a value. Copy it freely; it needs no closing and works in a forked child.
 */
#ifndef UNSAFEOBJ_COUNTER_H
#define UNSAFEOBJ_COUNTER_H

#include <unsafeobj/heap.h>
#include <unsafeobj/rseq.h>

UO_BEGIN_

struct uo_counter {
	uo_ref ref; /* UO_NULL if the call that made the handle failed */
	uint64_t *object_;
	uint64_t *cells_;
	uint32_t plane_;
	uint16_t nr_cpus_;
	uint16_t length_; /* with UO_COUNTER_ flags */
};

#define UO_COUNTER_LENGTH_ 0x3fffU
#define UO_COUNTER_FLOAT_ 0x4000U
#define UO_COUNTER_RDONLY_ 0x8000U

/* Finds, or makes, the counter @name: of int64_t, which wraps, or of double. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
UO_API struct uo_counter uo_counter(struct uo_heap *heap, const char *name);
#pragma GCC diagnostic pop
UO_API struct uo_counter uo_fcounter(struct uo_heap *heap, const char *name);

/* A handle on any instance of UO_COUNTER or UO_FCOUNTER, such as a vector from uo_create(). */
UO_API struct uo_counter uo_counter_of(const struct uo_heap *heap, uo_ref ref);

UO_API int uo_counter_sum_(const struct uo_counter *counter, uint32_t index, unsigned int sort,
			   void *sum);

UO_API int uo_counter_add_atomic_(uo_ref ref, uint64_t *object, unsigned int length, uint32_t index,
				  unsigned int sort, uint64_t bits);

UO_HELPER_ int uo_counter_add_(struct uo_counter counter, uint32_t index, unsigned int sort,
			       int64_t integer, double real)
{
	/* One comparison refuses the wrong sort, a reader, a failed handle and a bad index. */
	uint32_t last = (counter.length_ ^ sort) - 1;

	if (uo_likely_(last < UO_MAX_CELLS && index <= last &&
		       uo_rseq_add_(counter.object_, (uint32_t)((uint64_t)counter.ref >> 32),
				    counter.cells_ + index, counter.plane_, sort, integer, real)))
		return 0;
	return uo_counter_add_atomic_(counter.ref, counter.object_, counter.length_, index, sort,
				      sort ? uo_f64_bits(real) : (uint64_t)integer);
}

UO_INLINE int uo_counter_add_at(struct uo_counter counter, uint32_t index, int64_t n)
{
	return uo_counter_add_(counter, index, 0, n, 0);
}

UO_INLINE int uo_fcounter_add_at(struct uo_counter counter, uint32_t index, double n)
{
	return uo_counter_add_(counter, index, UO_COUNTER_FLOAT_, 0, n);
}

UO_INLINE int uo_counter_add(struct uo_counter counter, int64_t n)
{
	return uo_counter_add_(counter, 0, 0, n, 0);
}

UO_INLINE int uo_fcounter_add(struct uo_counter counter, double n)
{
	return uo_counter_add_(counter, 0, UO_COUNTER_FLOAT_, 0, n);
}

/* Reads sum number @index. These and the adds fail with ESTALE once the counter is freed. */
UO_INLINE int uo_counter_read_at(struct uo_counter counter, uint32_t index, int64_t *sum)
{
	return uo_counter_sum_(&counter, index, 0, sum);
}

UO_INLINE int uo_fcounter_read_at(struct uo_counter counter, uint32_t index, double *sum)
{
	return uo_counter_sum_(&counter, index, UO_COUNTER_FLOAT_, sum);
}

UO_INLINE int uo_counter_read(struct uo_counter counter, int64_t *sum)
{
	return uo_counter_read_at(counter, 0, sum);
}

UO_INLINE int uo_fcounter_read(struct uo_counter counter, double *sum)
{
	return uo_fcounter_read_at(counter, 0, sum);
}

UO_END_

#endif
