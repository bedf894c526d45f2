// SPDX-License-Identifier: GPL-2.0-only
/* The promises that name a size, at that size. It is slow, so one kernel runs it. */
#include <kselftest_harness.h>

#include "endurance.h"

#define MILLION 1000000
#define TIMEOUT 600

struct item {
	uint64_t value;
};
UO_LAYOUT(item, UO_FIELD(value));

FIXTURE(scale)
{
	struct uo_heap *heap;
};

FIXTURE_SETUP(scale)
{
	self->heap = new_heap(0);
}

FIXTURE_TEARDOWN(scale)
{
}

TEST_F_TIMEOUT(scale, idle, TIMEOUT)
{
	idle(self->heap, 10 * SECONDS, MILLION);
}

TEST_F_TIMEOUT(scale, growth, TIMEOUT)
{
	growth(self->heap, 256 * MIB);
}

TEST_F_TIMEOUT(scale, reuse, TIMEOUT)
{
	reuse(self->heap, MILLION);
}

TEST_F_TIMEOUT(scale, crash_loop, TIMEOUT)
{
	uo_close(self->heap);
	crash_loop(1000);
}

TEST_F_TIMEOUT(scale, dead_waiter, TIMEOUT)
{
	dead_waiter(self->heap, 1000);
}

TEST_F_TIMEOUT(scale, ten_million_objects, TIMEOUT)
{
	struct uo_heap *heap = self->heap;
	const uint64_t count = 10 * MILLION;
	uint64_t sum = 0;

	for (uint64_t i = 1; i <= count; i++)
		ASSERT_NE(NULL, uo_new_from(heap, item, &(struct item){ i }));
	ASSERT_GE(count * (sizeof(struct item) + 8) * 101 / 100, footprint(heap));
	for (uo_ref ref = UO_NULL; (ref = uo_next_object(heap, ref));) {
		sum += ((struct item *)uo_address(heap, ref))->value;
		ASSERT_EQ(0, uo_free(heap, ref));
	}
	ASSERT_EQ(count * (count + 1) / 2, sum);
	ASSERT_LE(0, uo_trim(heap));
	ASSERT_GE(MIB, footprint(heap));
}

TEST_F_TIMEOUT(scale, a_million_names, TIMEOUT)
{
	struct uo_heap *heap = self->heap;

	for (unsigned int i = 0; i < MILLION; i++)
		ASSERT_NE(NULL, uo_find_or_init(heap, item, text("n%u", i), &(struct item){ i }));
	for (unsigned int i = 0; i < MILLION; i++)
		ASSERT_EQ(i, uo_find(heap, item, text("n%u", i))->value);
	ASSERT_EQ(MILLION, count_names(heap));
}

TEST_HARNESS_MAIN
