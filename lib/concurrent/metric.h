/* SPDX-License-Identifier: MIT */
/* How metrics are stored, and what the files that implement them share. */
#ifndef UO_METRIC_H
#define UO_METRIC_H

#include <unsafeobj/metrics.h>

/* What all the series of a metric have in common. */
struct family {
	uint64_t nr_bounds;
	uint32_t type;
	uint32_t doom; /* marked when the metric's deletion begins */
	double bounds[];
};
UO_LAYOUT_AS(family, "uo.metric", 0, UO_FINAL(nr_bounds), UO_FINAL(type), UO_FIELD(doom),
	     UO_TAIL(bounds));

#define GAUGE_LAYOUT "uo.gauge"
#define SHARED_GAUGE_LAYOUT "uo.shared_gauge"

/* Gauges and shares have names, and so the module keeps any two a cache line apart. */
struct gauge {
	uint64_t salted; /* the bits of a double, XORed with salt */
	uint64_t salt;
};
UO_LAYOUT_AS(gauge, GAUGE_LAYOUT, 0, UO_FIELD(salted), UO_FINAL(salt));

#define SHARER_BITS 512

struct shared_gauge {
	uint64_t salt;
	/* Bit (slot % SHARER_BITS) of each client with a share. */
	uint64_t sharers[SHARER_BITS / 64];
};
UO_LAYOUT_AS(shared_gauge, SHARED_GAUGE_LAYOUT, 0, UO_FINAL(salt), UO_FIELD(sharers));

struct share {
	uint64_t salted;
};
UO_LAYOUT_AS(share, "uo.share", 0, UO_FIELD(salted));

/* A series to find or make. */
struct series {
	const char *name;
	const char *const *labels;
	enum uo_metric_type type;
	const double *bounds;
	uint32_t nr_bounds;
	struct uo_spec spec;
	/* If not null, it fills in spec and init when the series turns out to be missing. */
	int (*prepare)(struct uo_heap *heap, struct series *series);
	uint64_t init[2];
	const double *stored_bounds; /* out: the family's copy */
};

/* metric_name.c */
int uo_metric_check_name(const char *name);
int uo_series_spell(const char *name, const char *const *labels, char text[UO_MAX_NAME + 1]);
void uo_series_parse(struct uo_metric *metric);
int uo_metric_key(const char *prefix, const char *name, char key[UO_MAX_NAME + 1]);

/* metric_family.c */
int uo_series_type(const struct uo_heap *heap, uo_ref ref);
uo_ref uo_series_get(struct uo_heap *heap, struct series *series);
int uo_family_bounds(struct uo_heap *heap, struct uo_metric *metric);

/* metric_help.c */
bool uo_metric_forget_help(struct uo_heap *heap, const char *name);

/* metric_gauge.c */
int uo_gauge_value(struct uo_heap *heap, uo_ref ref, bool shared, double *value);
int uo_shared_gauge_free(struct uo_heap *heap, uo_ref ref);

static inline bool is_counter_type(int type)
{
	return type == UO_METRIC_COUNTER || type == UO_METRIC_FCOUNTER;
}

static inline bool is_gauge_type(int type)
{
	return type == UO_METRIC_GAUGE || type == UO_METRIC_SHARED_GAUGE;
}

/* After reading an object: was it there all along? The fence pairs with the one in allocation. */
static inline bool still_live(const struct uo_heap *heap, uo_ref ref)
{
	uo_load_fence();
	return uo_is_live(heap, ref);
}

#endif
