// SPDX-License-Identifier: MIT
/*
 * The semaphore: a word per permit, which is 0 or its holder's token. One CAS takes a permit, and a
 * dead token counts as 0, so there is no count to repair and permits return by themselves.
 *
 * The limit. Only permits below it are granted. After it is lowered, some may still be held between
 * it and "reach", the highest limit since those words were last seen free. A taker claims a word
 * first and reads the limit second. While reach is above the limit it also counts the holders, and
 * backs out if there are too many. Of any set of holders the last to claim sees all the others, so
 * the set is no larger than the limit that it read. Each change raises a version, so a scan that
 * began before the change cannot lower reach.
 *
 * No lost wake-up. A waiter counts itself, reads the gate, and then looks for a permit. Whoever
 * frees one then looks at the count, so one of them sees the other. Moving the gate turns back
 * those on their way to sleep, and one sleeper is woken for the one permit; it looks before it
 * gives up. A new limit wakes all, and so does a death at any step. tests/models/semaphore.pml
 * checks both.
 *
 * Every access to these words is sequentially consistent.
 */
#include <unsafeobj.h>

#include "../inject.h"

#define LAYOUT "uo.semaphore"

struct permits {
	uint64_t length;
	uint64_t limits; /* a version, above 16 bits of reach, above 16 bits of limit */
	uint64_t waiters; /* never too low; one that is killed stays counted */
	uint64_t gate;
	uo_token holders[];
};
UO_LAYOUT_AS(permits, LAYOUT, 0, UO_FINAL(length), UO_FIELD(limits), UO_FIELD(waiters),
	     UO_FIELD(gate), UO_TAIL(holders));

struct limits {
	uint64_t word;
	uint32_t limit;
	uint32_t reach;
};

static const struct uo_semaphore no_semaphore;

/* Where this thread last found a permit. Starting there keeps a run of takes linear. */
static _Thread_local uint32_t last_permit;

static struct permits *permits_of(struct uo_semaphore semaphore)
{
	return semaphore.permits_;
}

static int check(struct uo_semaphore semaphore)
{
	if (!semaphore.ref)
		return uo_fail(-ENXIO, "%s", uo_error()); /* why there is no handle */
	if (!uo_is_live(semaphore.heap_, semaphore.ref))
		return uo_fail(-ESTALE, "the semaphore has been freed");
	return 0;
}

/* Any writer can scribble on the word, so both numbers are clamped. */
static struct limits load_limits(struct uo_semaphore semaphore)
{
	uint64_t word = uo_get_volatile(&permits_of(semaphore)->limits);
	uint32_t limit = (uint16_t)word, reach = (uint16_t)(word >> 16);
	uint32_t max = semaphore.max_limit_;

	return (struct limits){ word, limit < max ? limit : max, reach < max ? reach : max };
}

static uint64_t pack_limits(uint64_t version, uint32_t limit, uint32_t reach)
{
	return version << 32 | (reach > limit ? reach : limit) << 16 | limit;
}

static bool change_limits(struct uo_semaphore semaphore, struct limits old, uint32_t limit,
			  uint32_t reach)
{
	return uo_cas(&permits_of(semaphore)->limits, old.word,
		      pack_limits((old.word >> 32) + 1, limit, reach));
}

static uo_token holder_of(struct uo_semaphore semaphore, uint32_t permit)
{
	uo_token token = uo_get_volatile(&permits_of(semaphore)->holders[permit]);

	return token && uo_alive(semaphore.heap_, token) ? token : 0;
}

static uint32_t count_held(struct uo_semaphore semaphore, uint32_t first, uint32_t end)
{
	uint32_t count = 0;

	for (uint32_t permit = first; permit < end; permit++)
		count += !!holder_of(semaphore, permit);
	return count;
}

static void open_gate(struct uo_semaphore semaphore, uint32_t count)
{
	struct permits *permits = permits_of(semaphore);

	if (!uo_get_volatile(&permits->waiters))
		return;
	uo_fetch_add(&permits->gate, 1);
	uo_inject("semaphore.opened");
	uo_wake(semaphore.heap_, &permits->gate, count);
}

static bool give_back(struct uo_semaphore semaphore, uint32_t permit, uo_token self)
{
	if (!uo_cas(&permits_of(semaphore)->holders[permit], self, 0))
		return false;
	uo_inject("semaphore.released");
	open_gate(semaphore, 1);
	return true;
}

/* Puts @self in a free word below @limit, searching round from @permit. -1 if there is none. */
static int claim(struct uo_semaphore semaphore, uint32_t permit, uint32_t limit, uo_token self)
{
	for (uint32_t left = limit; left; left--, permit++) {
		uo_token *at, token;

		if (permit >= limit)
			permit = 0;
		at = &permits_of(semaphore)->holders[permit];
		token = uo_get_volatile(at);
		if (token && uo_alive(semaphore.heap_, token))
			continue;
		uo_inject("semaphore.found");
		if (uo_cas(at, token, self))
			return (int)permit;
	}
	return -1;
}

static bool may_keep(struct uo_semaphore semaphore, uint32_t permit)
{
	struct limits limits = load_limits(semaphore);

	return permit < limits.limit && (limits.reach <= limits.limit ||
					 count_held(semaphore, 0, limits.reach) <= limits.limit);
}

/* A permit, or -1. */
static int take(struct uo_semaphore semaphore, uo_token self)
{
	for (;;) {
		struct limits limits = load_limits(semaphore);
		uint32_t first = last_permit;
		int permit;

		if (limits.reach > limits.limit) {
			if (!count_held(semaphore, limits.limit, limits.reach)) {
				uo_inject("semaphore.drained");
				change_limits(semaphore, limits, limits.limit, limits.limit);
				continue;
			}
			if (count_held(semaphore, 0, limits.reach) >= limits.limit)
				return -1;
			/* Rivals then meet on one word, and do not both claim and back out. */
			first = 0;
		}
		permit = claim(semaphore, first, limits.limit, self);
		if (permit < 0)
			return -1;
		uo_inject("semaphore.claimed");
		if (may_keep(semaphore, permit)) {
			last_permit = permit;
			return permit;
		}
		give_back(semaphore, permit, self);
	}
}

static int wait_for_permit(struct uo_semaphore semaphore, uo_token self, uo_deadline deadline)
{
	uint64_t *at = &permits_of(semaphore)->gate;
	bool spun = false;

	for (;;) {
		uint32_t deaths = uo_deaths(semaphore.heap_);
		uint64_t gate = uo_get_volatile(at);
		int ret = take(semaphore, self);

		if (ret >= 0)
			return ret;
		if (uo_expired(deadline))
			return -ETIMEDOUT;
		/* One spin before each sleep: a waiter that keeps losing must not keep a CPU. */
		spun = !spun && uo_spin(at, sizeof(*at), gate, deadline);
		if (!spun) {
			uo_inject("semaphore.sleeping");
			ret = uo_sleep(semaphore.heap_, at, sizeof(*at), gate, deaths, deadline);
			if (ret)
				return ret;
			uo_inject("semaphore.woken");
		}
		ret = check(semaphore);
		if (ret)
			return ret;
	}
}

/* check(), for a call that writes. */
static int check_client(struct uo_semaphore semaphore, uo_token *self)
{
	int error = check(semaphore);

	if (error)
		return error;
	*self = uo_self(semaphore.heap_);
	return *self ? 0 : -errno;
}

int uo_acquire(struct uo_semaphore semaphore, uo_deadline deadline)
{
	uo_token self;
	int ret = check_client(semaphore, &self);

	if (ret)
		return ret;
	ret = take(semaphore, self);
	if (ret >= 0)
		return ret;
	ret = -ETIMEDOUT;
	if (deadline != UO_NOW) {
		uo_fetch_add(&permits_of(semaphore)->waiters, 1);
		uo_inject("semaphore.counted");
		ret = wait_for_permit(semaphore, self, deadline);
		if (uo_is_live(semaphore.heap_, semaphore.ref))
			uo_fetch_add(&permits_of(semaphore)->waiters, -1);
	}
	return ret == -ETIMEDOUT ? uo_fail(ret, "every permit is in use") : ret;
}

int uo_release(struct uo_semaphore semaphore, int permit)
{
	uo_token self;
	int error = check_client(semaphore, &self);

	if (error)
		return error;
	if ((uint32_t)permit >= semaphore.max_limit_ || !give_back(semaphore, permit, self))
		return uo_fail(-EPERM, "this client does not hold permit %d", permit);
	return 0;
}

static int check_limit(uint32_t limit, uint32_t max)
{
	return limit > max ? uo_fail(-ERANGE, "a limit of %u is above the most, %u", limit, max) :
			     0;
}

int uo_semaphore_set_limit(struct uo_semaphore semaphore, uint32_t limit)
{
	struct limits old;
	uo_token self;
	/* Being a client makes a death before the gate opens a wake-up. */
	int error = check_client(semaphore, &self) ?: check_limit(limit, semaphore.max_limit_);

	if (error)
		return error;
	do
		old = load_limits(semaphore);
	while (!change_limits(semaphore, old, limit, old.reach));
	uo_inject("semaphore.limited");
	open_gate(semaphore, UO_ALL);
	return 0;
}

int uo_semaphore_stat(struct uo_semaphore semaphore, struct uo_semaphore_info *info)
{
	int waiters =
		check(semaphore) ?: uo_sleepers(semaphore.heap_, &permits_of(semaphore)->gate);
	struct limits limits;

	if (waiters < 0)
		return waiters;
	limits = load_limits(semaphore);
	*info = (struct uo_semaphore_info){
		.limit = limits.limit,
		.max_limit = semaphore.max_limit_,
		.in_use = count_held(semaphore, 0, limits.reach),
		.waiters = waiters,
	};
	return 0;
}

uo_token uo_semaphore_holder(struct uo_semaphore semaphore, int permit)
{
	if (check(semaphore) || (uint32_t)permit >= semaphore.max_limit_)
		return 0;
	return holder_of(semaphore, permit);
}

struct uo_semaphore uo_semaphore_of(struct uo_heap *heap, uo_ref ref)
{
	int layout = uo_layout_of(heap, ref);
	int64_t length;

	if (layout < 0)
		return no_semaphore;
	if (layout != uo_layout_find(heap, LAYOUT)) {
		uo_fail(-EPROTOTYPE, "a %s is not a semaphore", uo_layout(heap, layout)->name);
		return no_semaphore;
	}
	length = uo_deref(heap, permits, ref) ? uo_length(heap, ref) : -1;
	if (length < 0)
		return no_semaphore;
	if (length > UO_SEMAPHORE_MAX_PERMITS)
		length = UO_SEMAPHORE_MAX_PERMITS;
	return (struct uo_semaphore){ ref, heap, uo_address(heap, ref), (uint32_t)length };
}

static uo_ref create(struct uo_heap *heap, const char *name, uint32_t limit, uint32_t max_limit)
{
	const struct permits init = { .length = max_limit, .limits = pack_limits(0, limit, limit) };
	int layout = uo_layout_id(heap, permits);
	const struct uo_spec spec = {
		.layout = layout,
		.length = max_limit,
		.init = &init,
		.init_size = sizeof(init),
	};
	uo_ref ref;

	return layout < 0 || uo_create(heap, name, &spec, &ref) < 0 ? UO_NULL : ref;
}

struct uo_semaphore uo_semaphore_sized(struct uo_heap *heap, const char *name, uint32_t limit,
				       uint32_t max_limit)
{
	uo_ref ref;

	if (check_limit(max_limit, UO_SEMAPHORE_MAX_PERMITS) || check_limit(limit, max_limit))
		return no_semaphore;
	ref = uo_lookup(heap, name);
	if (!ref && errno == ENOENT && uo_is_writable(heap))
		ref = create(heap, name, limit, max_limit);
	return ref ? uo_semaphore_of(heap, ref) : no_semaphore;
}

struct uo_semaphore uo_semaphore_named(struct uo_heap *heap, const char *name, uint32_t limit)
{
	return uo_semaphore_sized(heap, name, limit,
				  limit > UO_SEMAPHORE_PERMITS ? limit : UO_SEMAPHORE_PERMITS);
}
