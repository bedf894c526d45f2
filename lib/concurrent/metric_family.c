// SPDX-License-Identifier: MIT
/*
 * Making and deleting series.
 *
 * A metric is a family, which fixes its type and bounds, and one object per series. Each is made
 * and named by one uo_create(), family first, and none refers to another. So a kill leaks nothing
 * and leaves nothing half made: at worst a family with no series yet.
 *
 * Counts must never be read against another family's bounds. To delete a metric is to doom its
 * family, sweep its series away, and free the family. A maker has its series in the table before
 * it checks that the family is not doomed, with a full fence on both sides: so either the sweep
 * sees the series or the maker starts again, and no handle outlives its family. Whoever finds a
 * doomed family finishes the deletion, so a dead or stopped deleter holds nobody up.
 *
 * A maker that stalls can thus leave a stray: a series made after the sweep. It has had no handle,
 * so it is empty. The next family adopts a stray that fits it. One that does not is freed by the
 * next call that asks for that series, which is the maker's own retry if it lives. That call has
 * seen the family undoomed after finding the stray, so no later family can adopt it before it is
 * swept.
 */
#include <string.h>

#include "../inject.h"
#include "metric.h"

#define FAMILY_PREFIX "uo.metric:"

static const char *type_name(unsigned int type)
{
	static const char *const names[] = {
		[0] = "another kind of object",
		[UO_METRIC_COUNTER] = "an integer counter",
		[UO_METRIC_FCOUNTER] = "a floating-point counter",
		[UO_METRIC_GAUGE] = "a plain gauge",
		[UO_METRIC_SHARED_GAUGE] = "a shared gauge",
		[UO_METRIC_HISTOGRAM] = "a histogram",
	};

	return names[type <= UO_METRIC_HISTOGRAM ? type : 0];
}

/* The type of series that an object can be, 0 for none, or an error if it has been freed. */
int uo_series_type(const struct uo_heap *heap, uo_ref ref)
{
	int layout = uo_layout_of(heap, ref);
	const char *name;

	if (layout < 0)
		return layout;
	if (uo_layout_is_counter(layout)) {
		int64_t length = uo_length(heap, ref);

		if (length < 0)
			return (int)length;
		if (layout == UO_COUNTER)
			return length == 1 ? UO_METRIC_COUNTER : 0;
		return length == 1 ? UO_METRIC_FCOUNTER : UO_METRIC_HISTOGRAM;
	}
	name = uo_layout(heap, layout)->name;
	if (!strcmp(name, GAUGE_LAYOUT))
		return UO_METRIC_GAUGE;
	return strcmp(name, SHARED_GAUGE_LAYOUT) ? 0 : UO_METRIC_SHARED_GAUGE;
}

static int conflict(const char *name, unsigned int found, unsigned int wanted)
{
	return uo_fail(-EPROTOTYPE, "'%s' is %s, not %s", name, type_name(found),
		       type_name(wanted));
}

static int free_series(struct uo_heap *heap, uo_ref ref, int type)
{
	return type == UO_METRIC_SHARED_GAUGE ? uo_shared_gauge_free(heap, ref) :
						uo_free(heap, ref);
}

/* The mark is the family's own, so that a deleter who stalls cannot doom the slot's next one. */
static uint32_t doom_mark(uo_ref ref)
{
	return (uint32_t)((uint64_t)ref >> 32) + 1;
}

static bool is_doomed(uo_ref ref, const struct family *family)
{
	return !uo_get(&family->type) || uo_get(&family->doom) == doom_mark(ref);
}

static void doom(struct uo_heap *heap, uo_ref ref, struct family *family)
{
	uint32_t old;

	do {
		old = uo_get(&family->doom);
		if (!still_live(heap, ref))
			return;
		uo_inject("metric.delete.checked");
	} while (!uo_cas(&family->doom, old, doom_mark(ref)));
}

/* Frees the series of a doomed family, then the family. Returns how many series there were. */
static int sweep(struct uo_heap *heap, const char *name, uo_ref family)
{
	struct uo_name object = { 0 };
	size_t length = strlen(name);
	int count = 0;

	/* Pairs with the fence in confirm(). */
	uo_full_fence();
	while (uo_next_name(heap, &object)) {
		int type;

		if (strncmp(object.text, name, length) ||
		    (object.text[length] && object.text[length] != '{'))
			continue;
		uo_inject("metric.delete.found");
		/* If another sweep has finished, this series may be of the next family. */
		if (!still_live(heap, family))
			return count;
		type = uo_series_type(heap, object.ref);
		count += type > 0 && !free_series(heap, object.ref, type);
	}
	uo_inject("metric.delete.swept");
	uo_free(heap, family);
	return count;
}

/* Like uo_create(), with a clear error where the name is taken, or is missing for a reader. */
static int create(struct uo_heap *heap, const char *name, const struct uo_spec *spec, uo_ref *ref)
{
	int result;

	if (!uo_is_writable(heap))
		return uo_fail(-ENOENT, "there is no '%s', and a reader cannot make it", name);
	result = uo_create(heap, name, spec, ref);
	return result == -EPROTOTYPE ? uo_fail(result, "'%s' is %s", name, type_name(0)) : result;
}

/* Finds or makes the family @key. A type of 0 makes one that is doomed from the start. */
static int make_family(struct uo_heap *heap, const char *key, const struct series *series,
		       uo_ref *ref)
{
	union {
		struct family family;
		char room[sizeof(struct family) + UO_MAX_BOUNDS * sizeof(double)];
	} init;
	struct uo_spec spec = {
		.length = series->nr_bounds,
		.init = &init,
		.init_size = sizeof(init.family) + series->nr_bounds * sizeof(double),
	};

	if (uo_is_writable(heap)) {
		int layout = uo_layout_id(heap, family);

		if (layout < 0)
			return layout;
		spec.layout = layout;
	}
	init.family.nr_bounds = series->nr_bounds;
	init.family.type = series->type;
	init.family.doom = 0;
	for (uint32_t i = 0; i < series->nr_bounds; i++)
		init.family.bounds[i] = series->bounds[i];
	return create(heap, key, &spec, ref);
}

static int match_family(struct uo_heap *heap, uo_ref ref, const struct family *family,
			const struct series *series)
{
	int64_t nr_bounds = uo_length(heap, ref);

	if (uo_get(&family->type) != series->type)
		return conflict(series->name, uo_get(&family->type), series->type);
	if (nr_bounds != series->nr_bounds)
		return uo_fail(-EEXIST, "'%s' has %d bounds, not %u", series->name, (int)nr_bounds,
			       series->nr_bounds);
	for (uint32_t i = 0; i < series->nr_bounds; i++)
		if (uo_get(&family->bounds[i]) != series->bounds[i])
			return uo_fail(-EEXIST, "bound %u of '%s' is %.17g, not %.17g", i,
				       series->name, uo_get(&family->bounds[i]), series->bounds[i]);
	return 0;
}

/* Could @ref, which is named @text, be such a series? ESTALE if it has been freed. */
static int match_object(struct uo_heap *heap, const char *text, uo_ref ref, unsigned int wanted,
			int64_t nr_bounds)
{
	int type = uo_series_type(heap, ref);

	if (type < 0)
		return type;
	if (type != (int)wanted)
		return conflict(text, type, wanted);
	if (type != UO_METRIC_HISTOGRAM || uo_length(heap, ref) == nr_bounds + 2)
		return 0;
	return still_live(heap, ref) ? uo_fail(-EEXIST, "'%s' has other bounds", text) : -ESTALE;
}

/* The thin layer makes counters under any name, and one that has counted is somebody's data. */
static bool may_be_stray(struct uo_heap *heap, uo_ref ref)
{
	int type = uo_series_type(heap, ref);
	struct uo_counter cells;
	int64_t integer;
	double real;

	if (type <= 0 || is_gauge_type(type))
		return type > 0;
	cells = uo_counter_of(heap, ref);
	if (type == UO_METRIC_COUNTER)
		return !uo_counter_read(cells, &integer) && !integer;
	for (uint32_t i = 0; !uo_fcounter_read_at(cells, i, &real); i++)
		if (real != 0)
			return false;
	return true;
}

/* Frees @ref if it is a stray that does not fit the family. */
static bool evict(struct uo_heap *heap, const char *text, uo_ref ref, uo_ref family_ref,
		  const struct family *family)
{
	if (!ref || !uo_is_writable(heap) ||
	    !match_object(heap, text, ref, uo_get(&family->type), uo_length(heap, family_ref)) ||
	    !may_be_stray(heap, ref) || !still_live(heap, family_ref))
		return false;
	uo_inject("metric.create.stray");
	free_series(heap, ref, uo_series_type(heap, ref));
	return true;
}

/* ESTALE once the name is taken, by anyone: what has it must pass the checks of a new attempt. */
static int make_series(struct uo_heap *heap, const char *text, struct series *series)
{
	int result = series->prepare && uo_is_writable(heap) ? series->prepare(heap, series) : 0;
	uo_ref ref;

	if (result)
		return result;
	uo_inject("metric.create.checked");
	result = create(heap, text, &series->spec, &ref);
	uo_inject("metric.create.series");
	return result >= 0 || result == -EPROTOTYPE ? -ESTALE : result;
}

static bool is_plain_counter(struct uo_heap *heap, uo_ref ref)
{
	return ref && is_counter_type(uo_series_type(heap, ref));
}

/* Other objects have no family. A refusal on their account must come before one fixes the type. */
static int check_newcomer(struct uo_heap *heap, const char *text, uo_ref ref,
			  const struct series *series)
{
	if (ref && (is_plain_counter(heap, ref) || !may_be_stray(heap, ref)))
		return match_object(heap, text, ref, series->type, series->nr_bounds);
	ref = uo_lookup(heap, series->name);
	return is_plain_counter(heap, ref) ?
		       match_object(heap, series->name, ref, series->type, 0) :
		       0;
}

/* Has the family stood until now? If it is doomed, a writer finishes its deletion. */
static int confirm(struct uo_heap *heap, const char *name, uo_ref ref, const struct family *family)
{
	/* Pairs with the fence in sweep(). */
	uo_full_fence();
	if (is_doomed(ref, family) && still_live(heap, ref)) {
		if (!uo_is_writable(heap))
			return uo_fail(-ENOENT, "'%s' is being deleted", name);
		sweep(heap, name, ref);
	}
	return still_live(heap, ref) ? 0 : -ESTALE;
}

/* One attempt. ESTALE asks for another. */
static int try_series(struct uo_heap *heap, const char *text, const char *key,
		      struct series *series, uo_ref *ref)
{
	uo_ref family_ref = uo_lookup(heap, key);
	const struct family *family;
	int error;

	*ref = uo_lookup(heap, text);
	if (!family_ref) {
		error = check_newcomer(heap, text, *ref, series) ?:
				make_family(heap, key, series, &family_ref);
		if (error < 0)
			return error;
	}
	uo_inject("metric.create.family");
	family = uo_deref(heap, family, family_ref);
	if (!family)
		return -errno;
	error = confirm(heap, series->name, family_ref, family);
	if (error)
		return error;
	if (evict(heap, text, *ref, family_ref, family))
		return -ESTALE;

	error = match_family(heap, family_ref, family, series);
	if (!error && !*ref)
		return make_series(heap, text, series);
	if (!still_live(heap, family_ref))
		return -ESTALE;
	series->stored_bounds = family->bounds;
	return error ?: match_object(heap, text, *ref, series->type, series->nr_bounds);
}

static int check_ending(const struct series *series)
{
	static const char *const endings[] = { "_total", "_count", "_sum", "_bucket", NULL };
	const char *ending = strrchr(series->name, '_');

	if (!ending || is_counter_type(series->type))
		return 0;
	for (const char *const *reserved = endings; *reserved; reserved++)
		if (!strcmp(ending, *reserved))
			return uo_fail(-EINVAL, "'%s': the name of %s cannot end in %s",
				       series->name, type_name(series->type), ending);
	return 0;
}

uo_ref uo_series_get(struct uo_heap *heap, struct series *series)
{
	char text[UO_MAX_NAME + 1], key[UO_MAX_NAME + 1];
	uo_ref ref;
	int error;

	if (uo_series_spell(series->name, series->labels, text) || check_ending(series) ||
	    uo_metric_key(FAMILY_PREFIX, series->name, key))
		return UO_NULL;
	do
		error = try_series(heap, text, key, series, &ref);
	while (error == -ESTALE);
	return error ? UO_NULL : ref;
}

/* Copies out a histogram's bounds. They go with its counts if it is still live afterwards. */
int uo_family_bounds(struct uo_heap *heap, struct uo_metric *metric)
{
	char key[UO_MAX_NAME + 1];
	const struct family *family;
	int64_t nr_bounds;
	uo_ref ref;

	if (uo_metric_key(FAMILY_PREFIX, metric->name, key))
		return -ENOENT;
	ref = uo_lookup(heap, key);
	family = ref ? uo_deref(heap, family, ref) : NULL;
	if (!family || uo_get(&family->type) != UO_METRIC_HISTOGRAM)
		return -ENOENT;
	nr_bounds = uo_length(heap, ref);
	if (nr_bounds < 0 || nr_bounds > UO_MAX_BOUNDS ||
	    uo_length(heap, metric->object.ref) != nr_bounds + 2)
		return -ENOENT;
	metric->nr_bounds = (uint32_t)nr_bounds;
	for (uint32_t i = 0; i < metric->nr_bounds; i++)
		metric->bounds[i] = uo_get(&family->bounds[i]);
	return still_live(heap, ref) ? 0 : -ENOENT;
}

int uo_metric_delete(struct uo_heap *heap, const char *name, const char *const *labels)
{
	char text[UO_MAX_NAME + 1];
	int type, error = uo_series_spell(name, labels, text);
	uo_ref ref;

	if (error)
		return error;
	ref = uo_lookup(heap, text);
	type = ref ? uo_series_type(heap, ref) : 0;
	error = type > 0 ? free_series(heap, ref, type) : -ESTALE;
	return error == -ESTALE ? uo_fail(-ENOENT, "there is no series '%s'", text) : error;
}

int uo_metric_delete_all(struct uo_heap *heap, const char *name)
{
	const struct series none = { .name = name };
	char key[UO_MAX_NAME + 1];
	struct family *family;
	int made, count;
	uo_ref ref;

	if (!uo_is_writable(heap))
		return uo_fail(-EACCES, NULL);
	if (uo_metric_check_name(name) || uo_metric_key(FAMILY_PREFIX, name, key))
		return -errno;
	count = uo_metric_forget_help(heap, name);
	made = make_family(heap, key, &none, &ref);
	if (made < 0)
		return made;
	family = uo_deref(heap, family, ref);
	if (!family)
		return errno == ESTALE ? 0 : -errno;
	doom(heap, ref, family);
	uo_inject("metric.delete.doomed");
	count += sweep(heap, name, ref);
	return count || !made ? 0 : uo_fail(-ENOENT, "there is no metric '%s'", name);
}
