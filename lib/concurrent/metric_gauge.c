// SPDX-License-Identifier: MIT
/*
 * Gauges.
 *
 * A level is one word: a double XORed with a random salt. A change loads the word, checks that its
 * object is live, and swaps by CAS. If the writer stalls there, and the gauge is deleted and its
 * slot reused, the CAS fails even where the new gauge has the same value, as its salt differs.
 *
 * A plain gauge holds its level. A shared gauge has a share for each client that uses it: an owned
 * object, named after the gauge's salt and the client's token. The name makes it unique among the
 * client's threads, one uo_create() makes it, and the module frees it, so no death leaves anything
 * behind. A reader counts a share only if its client is alive after the read, and so does not wait
 * for the module to get round to that.
 *
 * A deleter frees the gauge and then looks for shares; a client makes its share and then looks at
 * the gauge. With a full fence in both, one of them frees the share. If the deleter dies half way,
 * the remaining shares count for nothing and go with their clients.
 */
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "../inject.h"
#include "metric.h"

#define SHARE_PREFIX "uo.share:"
#define SHARE_NAME_SIZE (sizeof(SHARE_PREFIX) + 16 + 1 + 16)
#define RECENT_SHARES 16

/* A handle is a value, so one that a child inherits cannot remember the child's share. */
static _Thread_local struct recent_share {
	uint64_t salt; /* its level_salt() */
	uo_ref ref;
} recent_shares[RECENT_SHARES];

static char *put_hex(char *to, uint64_t value)
{
	for (int shift = 60; shift >= 0; shift -= 4)
		*to++ = "0123456789abcdef"[value >> shift & 15];
	return to;
}

/* A read names every client's share, so this avoids printf. */
static const char *share_name(uint64_t salt, uo_token token, char name[SHARE_NAME_SIZE])
{
	char *end = put_hex(stpcpy(name, SHARE_PREFIX), salt);

	*end++ = ':';
	*put_hex(end, token) = '\0';
	return name;
}

/* The salt of @token's share, or with no token that of the gauge. */
static uint64_t level_salt(uint64_t salt, uo_token token)
{
	return salt ^ token * 0x9e3779b97f4a7c15ULL;
}

static int deleted(void)
{
	return uo_fail(-ESTALE, "the gauge has been deleted");
}

static int make_share(struct uo_gauge *gauge, const char *name)
{
	struct shared_gauge *shared = uo_address(gauge->heap_, gauge->ref);
	unsigned int bit = (gauge->token_ & UO_TOKEN_SLOT) % SHARER_BITS;
	uint64_t zero = level_salt(gauge->salt_, gauge->token_);
	int result = uo_layout_id(gauge->heap_, share);
	struct uo_spec spec = { result, UO_OWNED, 0, &zero, sizeof(zero) };

	if (result < 0)
		return result;
	/* Only a hint: a stray bit in the slot's next gauge costs its readers one look-up. */
	uo_fetch_or(&shared->sharers[bit / 64], 1ULL << bit % 64);
	uo_inject("metric.share.announced");
	result = uo_create(gauge->heap_, name, &spec, &gauge->level_);
	if (result < 0)
		return result;
	uo_inject("metric.share.made");
	/* Pairs with the fence in uo_shared_gauge_free(). */
	uo_full_fence();
	if (uo_is_live(gauge->heap_, gauge->ref))
		return 0;
	uo_free(gauge->heap_, gauge->level_);
	return deleted();
}

static int look_up_share(struct uo_gauge *gauge)
{
	char name[SHARE_NAME_SIZE];

	gauge->level_ = uo_lookup(gauge->heap_, share_name(gauge->salt_, gauge->token_, name));
	if (!gauge->level_)
		return make_share(gauge, name);
	return uo_deref(gauge->heap_, share, gauge->level_) ? 0 : -errno;
}

/* Points a handle on a shared gauge at the caller's share. */
static int find_share(struct uo_gauge *gauge)
{
	uo_token self = uo_self(gauge->heap_);
	uint64_t salt = level_salt(gauge->salt_, self);
	struct recent_share *recent = &recent_shares[salt % RECENT_SHARES];
	int error;

	if (!self)
		return -errno;
	if (!uo_is_live(gauge->heap_, gauge->ref))
		return deleted();
	if (gauge->token_ != self) {
		gauge->token_ = self;
		gauge->level_ = recent->salt == salt ? recent->ref : UO_NULL;
	}
	if (uo_is_live(gauge->heap_, gauge->level_))
		return 0;
	error = look_up_share(gauge);
	if (!error)
		*recent = (struct recent_share){ salt, gauge->level_ };
	return error;
}

/* Registers the layout and draws the salt, once it is known that the gauge is missing. */
static int prepare(struct uo_heap *heap, struct series *series)
{
	bool shared = series->type == UO_METRIC_SHARED_GAUGE;
	int layout = shared ? uo_layout_id(heap, shared_gauge) : uo_layout_id(heap, gauge);
	uint64_t *init = series->init;

	if (layout < 0)
		return layout;
	if (TEMP_FAILURE_RETRY(getrandom(init, sizeof(*init), 0)) < 0)
		return uo_fail(-errno, "getrandom: %s", strerror(errno));
	/* A level of zero is the salt itself. */
	init[1] = init[0];
	series->spec = (struct uo_spec){ layout, 0, 0, init, (shared ? 1 : 2) * sizeof(*init) };
	return 0;
}

/* A handle that can read. Its ref is UO_NULL on failure. */
static struct uo_gauge gauge_at(struct uo_heap *heap, uo_ref ref, bool shared)
{
	struct uo_gauge gauge = { .ref = ref, .level_ = shared ? UO_NULL : ref, .heap_ = heap };
	const struct shared_gauge *with_shares = shared ? uo_deref(heap, shared_gauge, ref) : NULL;
	const struct gauge *plain = shared ? NULL : uo_deref(heap, gauge, ref);

	if (!plain && !with_shares)
		return (struct uo_gauge){ 0 };
	/* A wrong salt, read from a successor, is never used: the handle is stale by then. */
	gauge.salt_ = uo_get(shared ? &with_shares->salt : &plain->salt);
	uo_load_fence();
	return gauge;
}

static struct uo_gauge get_gauge(struct uo_heap *heap, const char *name, const char *const *labels,
				 bool shared)
{
	struct series series = {
		.name = name,
		.labels = labels,
		.type = shared ? UO_METRIC_SHARED_GAUGE : UO_METRIC_GAUGE,
		.prepare = prepare,
	};
	uo_ref ref = uo_series_get(heap, &series);

	return ref ? gauge_at(heap, ref, shared) : (struct uo_gauge){ 0 };
}

struct uo_gauge uo_gauge(struct uo_heap *heap, const char *name, const char *const *labels)
{
	return get_gauge(heap, name, labels, false);
}

struct uo_gauge uo_shared_gauge(struct uo_heap *heap, const char *name, const char *const *labels)
{
	struct uo_gauge gauge = get_gauge(heap, name, labels, true);

	if (gauge.ref && uo_is_writable(heap) && find_share(&gauge))
		return (struct uo_gauge){ 0 };
	return gauge;
}

/* In a chained call, uo_error() goes on saying why there is no handle. */
static int no_gauge(void)
{
	return uo_fail(-ENXIO, "%s", uo_error());
}

static int change(struct uo_gauge *gauge, double value, bool add)
{
	uint64_t *level, salt, old, new;
	int error;

	if (!gauge->ref)
		return no_gauge();
	if (!uo_is_writable(gauge->heap_))
		return uo_fail(-EACCES, NULL);
	error = gauge->level_ == gauge->ref ? 0 : find_share(gauge);
	if (error)
		return error;
	level = uo_address(gauge->heap_, gauge->level_);
	salt = level_salt(gauge->salt_, gauge->token_);
	do {
		old = uo_get(level);
		if (!still_live(gauge->heap_, gauge->level_))
			return deleted();
		new = uo_f64_bits(add ? uo_bits_f64(old ^ salt) + value : value) ^ salt;
		uo_inject("metric.gauge.checked");
	} while (!uo_cas(level, old, new));
	return 0;
}

int uo_gauge_set(struct uo_gauge gauge, double value)
{
	return change(&gauge, value, false);
}

int uo_gauge_add(struct uo_gauge gauge, double step)
{
	return change(&gauge, step, true);
}

/* Is there such a level? If so it was @token's all through the read. */
static bool read_level(const struct uo_gauge *gauge, uo_ref ref, uo_token token, double *value)
{
	const uint64_t *level = uo_address(gauge->heap_, ref);

	if (!level)
		return false;
	*value = uo_bits_f64(uo_get(level) ^ level_salt(gauge->salt_, token));
	return still_live(gauge->heap_, ref);
}

/* The share of @client, and its token; or UO_NULL if it is dead or has none. */
static uo_ref share_in(const struct uo_gauge *gauge, const struct uo_client_entry *client,
		       uo_token *token)
{
	char name[SHARE_NAME_SIZE];

	*token = uo_get_ordered(&client->token);
	if (!uo_alive(gauge->heap_, *token))
		return UO_NULL;
	return uo_lookup(gauge->heap_, share_name(gauge->salt_, *token, name));
}

static double add_shares(const struct uo_gauge *gauge, uint32_t slot, double sum)
{
	const struct uo_client_entry *client;

	for (; (client = uo_client(gauge->heap_, slot)); slot += SHARER_BITS) {
		uo_token token;
		uo_ref share = share_in(gauge, client, &token);
		double value;

		if (read_level(gauge, share, token, &value) && uo_alive(gauge->heap_, token))
			sum += value;
	}
	return sum;
}

int uo_gauge_read(struct uo_gauge gauge, double *value)
{
	const struct shared_gauge *shared;
	double sum = 0;

	if (!gauge.ref)
		return no_gauge();
	if (gauge.level_ == gauge.ref) {
		read_level(&gauge, gauge.ref, 0, &sum);
	} else {
		shared = uo_address(gauge.heap_, gauge.ref);
		for (unsigned int word = 0; word < SHARER_BITS / 64; word++) {
			for (uint64_t bits = uo_get(&shared->sharers[word]); bits;
			     bits &= bits - 1) {
				uint32_t slot = word * 64 + __builtin_ctzll(bits);

				/* Slots count from 1. */
				sum = add_shares(&gauge, slot ?: SHARER_BITS, sum);
			}
		}
	}
	if (!still_live(gauge.heap_, gauge.ref))
		return deleted();
	*value = sum;
	return 0;
}

int uo_gauge_value(struct uo_heap *heap, uo_ref ref, bool shared, double *value)
{
	return uo_gauge_read(gauge_at(heap, ref, shared), value);
}

int uo_shared_gauge_free(struct uo_heap *heap, uo_ref ref)
{
	struct uo_gauge gauge = gauge_at(heap, ref, true);
	const struct uo_client_entry *client;
	int error = gauge.ref ? uo_free(heap, ref) : -errno;

	if (error)
		return error;
	uo_inject("metric.delete.gauge");
	/* Pairs with the fence in make_share(). */
	uo_full_fence();
	for (uint32_t slot = 1; (client = uo_client(heap, slot)); slot++) {
		uo_token token;
		uo_ref share = share_in(&gauge, client, &token);

		if (share)
			uo_free(heap, share);
	}
	return 0;
}
