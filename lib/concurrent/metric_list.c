// SPDX-License-Identifier: MIT
/*
 * Listing walks the heap's names and only loads, so no writer can notice it. Every read ends by
 * checking that its object is still live; a series deleted meanwhile is left out.
 */
#include <string.h>

#include "../inject.h"
#include "metric.h"

static int read_histogram(struct uo_heap *heap, struct uo_counter cells, struct uo_metric *metric)
{
	int error = uo_family_bounds(heap, metric);

	for (uint32_t i = 0; !error && i <= metric->nr_bounds; i++) {
		double count = 0;

		error = uo_fcounter_read_at(cells, i, &count);
		uo_inject("metric.read.bucket");
		/* Any writer can add anything to a cell, and the conversion must stay defined. */
		if (count >= 0 && count < 0x1p64)
			metric->count += (uint64_t)count;
		if (i < metric->nr_bounds)
			metric->buckets[i] = metric->count;
	}
	return error ?: uo_fcounter_read_at(cells, metric->nr_bounds + 1, &metric->value);
}

/* Fills in all but metric->object. False if that is no series, or has gone. */
static bool read_series(struct uo_heap *heap, struct uo_metric *metric)
{
	uo_ref ref = metric->object.ref;
	int type = uo_series_type(heap, ref);
	struct uo_counter cells;

	if (type <= 0)
		return false;
	uo_series_parse(metric);
	metric->type = type;
	metric->integer = 0;
	metric->count = 0;
	metric->nr_bounds = 0;
	if (is_gauge_type(type))
		return !uo_gauge_value(heap, ref, type == UO_METRIC_SHARED_GAUGE, &metric->value);

	cells = uo_counter_of(heap, ref);
	if (type == UO_METRIC_HISTOGRAM)
		return !read_histogram(heap, cells, metric);
	if (type == UO_METRIC_FCOUNTER)
		return !uo_fcounter_read(cells, &metric->value);
	if (uo_counter_read(cells, &metric->integer))
		return false;
	metric->value = (double)metric->integer;
	return true;
}

bool uo_next_metric(struct uo_heap *heap, struct uo_metric *metric)
{
	while (uo_next_name(heap, &metric->object))
		if (read_series(heap, metric))
			return true;
	return false;
}

int uo_metric_read(struct uo_heap *heap, const char *name, const char *const *labels,
		   struct uo_metric *metric)
{
	struct uo_name *object = &metric->object;
	int error = uo_series_spell(name, labels, object->text);

	if (error)
		return error;
	object->length = (uint32_t)strlen(object->text);
	object->ref = uo_lookup(heap, object->text);
	if (!object->ref || !read_series(heap, metric))
		return uo_fail(-ENOENT, "there is no series '%s'", object->text);
	return 0;
}
