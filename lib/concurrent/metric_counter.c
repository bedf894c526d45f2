// SPDX-License-Identifier: MIT
/*
 * Counters and histograms are the thin layer's counters, named by their series.
 *
 * A histogram is one vector: a count for each bucket alone, then the sum. Readers accumulate the
 * buckets and derive the total from them, so an observation is counted by a single store. Whenever
 * a writer is stopped or killed, cumulative counts rise with the bound and with time, and the top
 * one is the total. The sum follows in a second store, and lacks the value of a writer killed
 * between the two.
 */
#include <math.h>

#include "metric.h"

static struct uo_counter get_cells(struct uo_heap *heap, struct series *series, uint32_t length)
{
	uo_ref ref;

	series->spec.layout = series->type == UO_METRIC_COUNTER ? UO_COUNTER : UO_FCOUNTER;
	series->spec.length = length;
	ref = uo_series_get(heap, series);
	return ref ? uo_counter_of(heap, ref) : (struct uo_counter){ 0 };
}

struct uo_counter uo_counter_with(struct uo_heap *heap, const char *name, const char *const *labels)
{
	struct series series = { .name = name, .labels = labels, .type = UO_METRIC_COUNTER };

	return get_cells(heap, &series, 1);
}

struct uo_counter uo_fcounter_with(struct uo_heap *heap, const char *name,
				   const char *const *labels)
{
	struct series series = { .name = name, .labels = labels, .type = UO_METRIC_FCOUNTER };

	return get_cells(heap, &series, 1);
}

/* Returns how many bounds there are below +Inf. */
static int check_bounds(const double *bounds, size_t count)
{
	if (count && !bounds)
		return uo_fail(-EINVAL, "the bounds are null");
	if (count && bounds[count - 1] == INFINITY)
		count--;
	if (count > UO_MAX_BOUNDS)
		return uo_fail(-E2BIG, "a histogram has at most %d bounds", UO_MAX_BOUNDS);
	for (size_t i = 0; i < count; i++) {
		if (!isfinite(bounds[i]))
			return uo_fail(-EINVAL, "bound %zu is %g, which is not finite", i,
				       bounds[i]);
		if (i && bounds[i] <= bounds[i - 1])
			return uo_fail(-EINVAL, "bounds must rise, but %g follows %g", bounds[i],
				       bounds[i - 1]);
	}
	return (int)count;
}

struct uo_histogram uo_histogram(struct uo_heap *heap, const char *name, const char *const *labels,
				 const double *bounds, size_t nr_bounds)
{
	struct series series = { .name = name, .labels = labels, .type = UO_METRIC_HISTOGRAM };
	struct uo_histogram failed = { 0 };
	int count = check_bounds(bounds, nr_bounds);
	struct uo_counter cells;

	if (count < 0)
		return failed;
	series.bounds = bounds;
	series.nr_bounds = count;
	cells = get_cells(heap, &series, count + 2);
	if (!cells.ref)
		return failed;
	return (struct uo_histogram){ cells.ref, cells, series.stored_bounds, count };
}

int uo_observe_refused_(double value)
{
	return uo_fail(-EDOM, "a histogram cannot take %g, which is not finite", value);
}
