/* SPDX-License-Identifier: MIT */
/*
 * Metrics: counters, gauges and histograms, with labels and help text.
 *
 *	uo_counter_add(uo_counter_with(heap, "requests_total", UO_LABELS("code", "200")), 1);
 *	uo_gauge_add(uo_shared_gauge(heap, "connections", NULL), 1);
 *	uo_observe(uo_histogram(heap, "latency_seconds", NULL, UO_BOUNDS(0.01, 0.1, 1)), 0.042);
 *
 * A metric has a name, a type and any number of series, one for each set of labels. Names of
 * metrics and labels match [a-zA-Z_][a-zA-Z0-9_]*. A label's value is any string; an empty one is
 * the same as leaving the label out, and the order of labels does not matter.
 *
 * The calls that return a handle find the series or make it. On failure the handle's ref is
 * UO_NULL, using it is an error too, and errno is EINVAL for a bad name, label or bound,
 * ENAMETOOLONG or E2BIG past a limit below, EPROTOTYPE if the name has another type, or EEXIST if
 * it has other bounds.
 *
 * A handle is a value. Copy it freely; it needs no closing and works in a forked child. Once its
 * series is deleted it fails with ESTALE and changes nothing, even in a call already under way.
 */
#ifndef UNSAFEOBJ_METRICS_H
#define UNSAFEOBJ_METRICS_H

#include <unsafeobj/counter.h>
#include <unsafeobj/name.h>

#define UO_MAX_METRIC_NAME 255
#define UO_MAX_LABELS 32 /* written out as NAME{LABEL="VALUE",...}, a series must fit UO_MAX_NAME */
#define UO_MAX_BOUNDS 255
#define UO_MAX_HELP 4095

/* The label by which an exporter tells apart series that would otherwise look the same. */
#define UO_ORIGIN_LABEL "unsafeobj_name"

/* clang-format off */
#ifdef __cplusplus
extern "C++" {
#include <initializer_list>
}
#define UO_LIST_(type, ...) (std::initializer_list<type>{ __VA_ARGS__ }.begin())
#define UO_COUNT_(type, ...) (std::initializer_list<type>{ __VA_ARGS__ }.size())
#else
#define UO_LIST_(type, ...) ((type const[]){ __VA_ARGS__ })
#define UO_COUNT_(type, ...) (sizeof(UO_LIST_(type, __VA_ARGS__)) / sizeof(type))
#endif
/* clang-format on */

/* An argument @labels is null, or an array of names and values in turn that ends with null. */
#define UO_LABELS(...) UO_LIST_(const char *, __VA_ARGS__, NULL)

/* The two arguments @bounds and @nr_bounds. */
#define UO_BOUNDS(...) UO_LIST_(double, __VA_ARGS__), UO_COUNT_(double, __VA_ARGS__)

UO_BEGIN_

enum uo_metric_type {
	UO_METRIC_COUNTER = 1,
	UO_METRIC_FCOUNTER,
	UO_METRIC_GAUGE,
	UO_METRIC_SHARED_GAUGE,
	UO_METRIC_HISTOGRAM,
};

struct uo_gauge {
	uo_ref ref;
	uo_ref level_; /* the gauge itself, or the share of the client token_ */
	uint64_t salt_;
	uo_token token_;
	struct uo_heap *heap_;
};

struct uo_histogram {
	uo_ref ref;
	struct uo_counter cells_; /* a count per bucket, then the sum */
	const double *bounds_;
	uint32_t nr_bounds_;
};

/* uo_counter() and uo_fcounter(), with labels. */
UO_API struct uo_counter uo_counter_with(struct uo_heap *heap, const char *name,
					 const char *const *labels);
UO_API struct uo_counter uo_fcounter_with(struct uo_heap *heap, const char *name,
					  const char *const *labels);

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
/*
 * A plain gauge is one number. A shared gauge is the sum of one share per living client: setting
 * and adding change the caller's share, which is zero in a forked child.
 *
 * The name of a gauge or a histogram cannot end in _total, _count, _sum or _bucket, which are the
 * endings of exported counters and histograms.
 */
UO_API struct uo_gauge uo_gauge(struct uo_heap *heap, const char *name, const char *const *labels);
UO_API struct uo_gauge uo_shared_gauge(struct uo_heap *heap, const char *name,
				       const char *const *labels);

/* @bounds rise and are finite. A bucket up to +Inf always follows, and may be listed. */
UO_API struct uo_histogram uo_histogram(struct uo_heap *heap, const char *name,
					const char *const *labels, const double *bounds,
					size_t nr_bounds);
#pragma GCC diagnostic pop

UO_API int uo_gauge_set(struct uo_gauge gauge, double value);
UO_API int uo_gauge_add(struct uo_gauge gauge, double step);
UO_API int uo_gauge_read(struct uo_gauge gauge, double *value);

UO_API int uo_observe_refused_(double value) __attribute__((__cold__));

/*
 * Counts @value in the first bucket whose bound is not below it, then adds it to the sum. NaN and
 * the infinities would spoil the sum for good, and get EDOM.
 */
UO_INLINE int uo_observe(struct uo_histogram histogram, double value)
{
	uint32_t bucket = 0, span = histogram.nr_bounds_ + 1;
	int error;

	/* By its bits, so that -ffast-math cannot drop the test. */
	if (uo_unlikely_(uo_f64_bits(value) << 1 >> 53 == 0x7ff))
		return uo_observe_refused_(value);
	/* The number of steps does not depend on the value, so no branch is mispredicted. */
	for (; span > 1; span -= span / 2)
		bucket += histogram.bounds_[bucket + span / 2 - 1] < value ? span / 2 : 0;
	error = uo_fcounter_add_at(histogram.cells_, bucket, 1);
	if (uo_unlikely_(error))
		return error;
	return uo_fcounter_add_at(histogram.cells_, histogram.nr_bounds_ + 1, value);
}

/* Sets, or with null removes, the help text of the metric or plain counter @name. */
UO_API int uo_metric_set_help(struct uo_heap *heap, const char *name, const char *help);

/* Copies the help text out and returns its length: 0 if there is none. */
UO_API size_t uo_metric_get_help(const struct uo_heap *heap, const char *name,
				 char help[UO_MAX_HELP + 1]);

/* Deletes one series. The metric keeps its type, bounds and help. ENOENT if there is none. */
UO_API int uo_metric_delete(struct uo_heap *heap, const char *name, const char *const *labels);

/* Deletes every series, the type, the bounds and the help. It walks all the heap's names. */
UO_API int uo_metric_delete_all(struct uo_heap *heap, const char *name);

/* One series and its value. The pointers lead into the struct itself. */
struct uo_metric {
	struct uo_name object; /* its name in the heap */
	enum uo_metric_type type;
	const char *name; /* all of the object's name, if that is not a series written out */
	const char *labels[2 * UO_MAX_LABELS + 1]; /* sorted by name */
	int64_t integer; /* of a UO_METRIC_COUNTER */
	double value; /* of any type; a histogram's sum */
	uint64_t count; /* of a histogram's observations */
	uint32_t nr_bounds;
	double bounds[UO_MAX_BOUNDS];
	uint64_t buckets[UO_MAX_BOUNDS]; /* the observations up to each bound */
	char text_[UO_MAX_NAME + 1];
};

/*
 * Steps through every series and plain counter, from a zeroed @metric; false at the end. It works
 * for a reader, never delays a writer, and sees exactly once each series that exists throughout.
 */
UO_API bool uo_next_metric(struct uo_heap *heap, struct uo_metric *metric);

/* Reads one series. ENOENT if there is none. */
UO_API int uo_metric_read(struct uo_heap *heap, const char *name, const char *const *labels,
			  struct uo_metric *metric);

UO_END_

#endif
