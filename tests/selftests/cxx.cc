// SPDX-License-Identifier: GPL-2.0-only
/* The headers in C++. The harness is for C alone, so this reports through kselftest.h. */
#include <kselftest.h>
#include <unsafeobj.h>
#include <unsafeobj/uring.h>

enum class state : int16_t {
	idle,
	busy
};

struct base {
	int64_t id;
};
UO_ABSTRACT(base, UO_FINAL(id));

struct job {
	struct base base;
	uo_ref next;
	double cost;
	state now;
	char tag[3];
	bool done;
	int8_t rank;
};
UO_EXTENDS(job, base, UO_REF_TO(next, job), UO_FIELD(cost), UO_FIELD(now), UO_FIELD(tag),
	   UO_FIELD(done), UO_FIELD(rank));

struct job_statics {
	uint32_t made;
};
UO_STATICS(job, nullptr, UO_FIELD(made));

static bool kinds_are_those_of_c(uo_heap *heap)
{
	static const unsigned int kinds[] = { UO_REF, UO_F64, UO_I16, UO_U8, UO_BOOL, UO_I8 };
	uint32_t index = 0;
	uo_field field;

	for (unsigned int kind : kinds)
		if (uo_field_at(heap, uo_layout_id(heap, job), index++, &field) ||
		    field.kind != kind)
			return false;
	return true;
}

static bool atomics_keep_their_types(uo_heap *heap)
{
	job *first = uo_find_or_new(heap, job, "first"), *second = uo_new(heap, job);

	uo_put_ordered(&first->next, uo_ref_of(heap, second));
	uo_put(&first->rank, -3);
	return uo_deref(heap, job, uo_get(&first->next)) == second &&
	       uo_cas(&first->now, state::idle, state::busy) &&
	       uo_swap(&first->now, state::idle) == state::busy &&
	       uo_fetch_add(&first->cost, 0.5) == 0 && uo_get(&first->cost) == 0.5 &&
	       uo_get_volatile(&first->rank) == -3 &&
	       !uo_wait(heap, &uo_statics(heap, job)->made, 1, UO_NOW);
}

/* A template's code is in a section group, and its rseq descriptor must go there with it. */
template <int step> __attribute__((noinline)) int add(struct uo_counter counter)
{
	return uo_counter_add(counter, step);
}

static bool counters_add(uo_heap *heap)
{
	struct uo_counter counter = uo_counter(heap, "count");
	int64_t sum;

	return !add<2>(counter) && !add<3>(counter) && !uo_counter_read(counter, &sum) && sum == 5;
}

int main()
{
	uo_heap *heap;

	ksft_print_header();
	if (access(UO_DEVICE, F_OK))
		ksft_exit_skip(UO_DEVICE " is absent\n");
	heap = uo_open(nullptr, 0);
	if (!heap)
		ksft_exit_fail_msg("%s\n", uo_error());
	ksft_set_plan(3);
	ksft_test_result(kinds_are_those_of_c(heap), "kinds_are_those_of_c\n");
	ksft_test_result(atomics_keep_their_types(heap), "atomics_keep_their_types\n");
	ksft_test_result(counters_add(heap), "counters_add\n");
	ksft_finished();
}
