// SPDX-License-Identifier: MIT
/*
 * Taking and releasing the lock. The uncontended paths are in <unsafeobj/lock.h>, the undo log is
 * in lock_log.c, and tests/models/lock.pml checks both.
 *
 * Exclusion. The word leaves 0, or a dead token, only by a CAS that writes the taker's token, and
 * only the holder clears it. A dead token never lives again, so of all who see it one CAS wins. The
 * winner holds the lock like any other holder before it touches the log. If it is killed in turn,
 * its own token is the dead one, and the next taker recovers and is told.
 *
 * Waking. A waiter counts itself and then sleeps if the word is unchanged; a release clears the
 * word and then wakes one sleeper if any is counted. That one takes the lock or finds it held, and
 * either way another release is to come. A death wakes every sleeper, and turns back one on its way
 * to sleep, which read the death count before it judged the holder alive.
 *
 * On x86 the release has no fence, so it may load the count while its store is still in the CPU's
 * buffer. A waiter stays counted until its wait ends, so the only release that can miss it is one
 * that was in flight as it counted itself. It therefore looks again once, a nap after that moment,
 * and needs no timer from then on. This assumes that a store leaves the buffer within the nap: the
 * architecture sets no bound, but it takes microseconds at most, and a context switch forces it.
 */
#include <stdio.h>
#include <unsafeobj.h>

#include "../inject.h"

#define BASE_LAYOUT "uo.lock"
#define CACHE_LINE 64

/*
 * A waiter stays away for the first of these, in nanoseconds, and doubles that up to the last. More
 * suits back-to-back sections, but leaves the lock idle when its holders have work between them.
 */
#define FIRST_BACKOFF 400
#define LAST_BACKOFF 16000

/* In nanoseconds. Where uo_unlock() has a fence, there is no nap. */
#if defined(__x86_64__) || defined(__i386__)
#define NAP 1000000
#else
#define NAP 0
#endif

struct waiter {
	bool counted;
	uo_deadline alarm; /* the end of its nap, and after that its deadline */
};

UO_LAYOUT_AS(uo_lock_state_, BASE_LAYOUT, UO_LAYOUT_ABSTRACT, UO_FIELD(word), UO_FIELD(sleepers),
	     UO_FIELD(thread), UO_FIELD(log));

static const struct uo_lock no_lock;

/* A thread's pointer or ID will not do: a later thread may get it, and with it a lock left held. */
_Thread_local uint64_t uo_lock_serial_;
static _Alignas(8) uint64_t last_serial;

/*
 * Each size of log is a layout, since an object has but one tail and refs need a field of their
 * own. That also puts the size in the control area, where no writer can change it.
 */
static int register_log(struct uo_heap *heap, uint32_t capacity)
{
	const struct uo_field_decl fields[] = {
		{ .name = "undo_refs", .kind = UO_REF, .offset = UO_AUTO, .count = 2 * capacity },
		{ .name = "undo_bits", .kind = UO_U64, .offset = UO_AUTO, .count = 2 * capacity },
	};
	char name[UO_IDENT_SIZE];
	const struct uo_decl decl = {
		.name = name,
		.parent = BASE_LAYOUT,
		.fields = fields,
		.nr_fields = 2,
		.align = CACHE_LINE,
	};
	int base = uo_layout_id(heap, uo_lock_state_);

	snprintf(name, sizeof(name), BASE_LAYOUT ".%u", capacity);
	return base < 0 ? base : uo_register(heap, &decl);
}

/* The entries in the log of the live object @ref, or 0 if it is no lock. */
static uint32_t capacity_of(struct uo_heap *heap, uo_ref ref, uint32_t layout)
{
	const size_t entry = sizeof(struct uo_undo_refs_) + sizeof(struct uo_undo_bits_);
	struct uo_lock_state_ *state;
	struct uo_field refs;

	/* Look before uo_deref(), which would register the layout in a heap that has no locks. */
	if (uo_layout_find(heap, BASE_LAYOUT) < 0)
		return 0;
	state = uo_deref(heap, uo_lock_state_, ref);
	if (!state || uo_field_at(heap, layout, 0, &refs) || refs.count > 2 * UO_LOCK_MAX_STORES ||
	    !uo_object_at(heap, state, sizeof(*state) + refs.count / 2 * entry, NULL))
		return 0;
	return refs.count / 2;
}

struct uo_lock uo_lock_of(struct uo_heap *heap, uo_ref ref)
{
	int layout = uo_layout_of(heap, ref);
	uint32_t capacity;

	if (layout < 0)
		return no_lock;
	capacity = capacity_of(heap, ref, layout);
	if (!capacity) {
		uo_fail(-EPROTOTYPE, "a %s is not a lock", uo_layout(heap, layout)->name);
		return no_lock;
	}
	return (struct uo_lock){ ref, heap, uo_address(heap, ref), capacity };
}

struct uo_lock uo_lock_sized(struct uo_heap *heap, const char *name, uint32_t stores)
{
	uint32_t capacity = 1;
	uo_ref ref;
	int ret;

	if (!stores || stores > UO_LOCK_MAX_STORES) {
		uo_fail(-ERANGE, "a lock has room for 1 to %u stores, not %u", UO_LOCK_MAX_STORES,
			stores);
		return no_lock;
	}
	while (capacity < stores)
		capacity *= 2;

	/* EPROTOTYPE: a rival has just made it with another size. */
	while (!(ref = uo_lookup(heap, name))) {
		if (errno != ENOENT || !uo_is_writable(heap))
			return no_lock;
		ret = register_log(heap, capacity);
		if (ret < 0)
			return no_lock;
		ret = uo_create(heap, name, &(struct uo_spec){ .layout = ret }, &ref);
		if (ret >= 0)
			break;
		if (ret != -EPROTOTYPE)
			return no_lock;
	}
	return uo_lock_of(heap, ref);
}

struct uo_lock uo_lock_named(struct uo_heap *heap, const char *name)
{
	return uo_lock_sized(heap, name, UO_LOCK_STORES);
}

int uo_lock_refuse_(int error, uint32_t capacity)
{
	if (!capacity)
		return uo_fail(-ENXIO, "%s", uo_error()); /* why there is no handle */
	switch (error) {
	case -EPERM:
		return uo_fail(error, "this thread does not hold the lock");
	case -E2BIG:
		return uo_fail(error, "the update is too large: this lock can undo %u stores",
			       capacity);
	case -EFAULT:
		return uo_fail(error, "the address is misaligned, or not within one live object");
	case -EINVAL:
		return uo_fail(error, "no such kind of field");
	case -ESTALE:
		return uo_fail(error, "the lock has been freed");
	default:
		return uo_fail(error, NULL);
	}
}

int uo_lock_stat(struct uo_lock lock, struct uo_lock_info *info)
{
	uint32_t stores;
	int waiters;

	if (!lock.ref || !uo_is_live(lock.heap_, lock.ref))
		return uo_lock_refuse_(-ESTALE, lock.capacity_);
	waiters = uo_sleepers(lock.heap_, &lock.state_->word);
	if (waiters < 0)
		return waiters;
	stores = uo_get(&lock.state_->log) & UO_LOCK_ENTRIES_;
	*info = (struct uo_lock_info){
		.holder = uo_get(&lock.state_->word),
		.waiters = waiters,
		.stores = stores < lock.capacity_ ? stores : lock.capacity_,
		.max_stores = lock.capacity_,
	};
	return 0;
}

/* The caller's CAS has replaced @word. */
static int enter(struct uo_lock lock, uo_token self, uo_token word)
{
	uo_inject("lock.taken");
	uo_put(&lock.state_->thread, uo_lock_thread_(self));
	if (!word)
		return 0;
	uo_lock_rollback(lock);
	return UO_RECOVERED;
}

/*
 * Each look at the word takes its cache line from the holder. So stay away first, which lets a busy
 * holder run many sections at full speed, and only then watch. False if it is time to sleep.
 */
static bool back_off(const uint64_t *word, uint64_t seen, unsigned int nanoseconds,
		     uo_deadline deadline)
{
	uo_deadline until = uo_after(nanoseconds);

	while (!uo_expired(until))
		;
	return uo_get(word) != seen || uo_spin(word, sizeof(*word), seen, deadline);
}

/* @nanoseconds from now on the clock of @deadline, unless that comes first. */
static uo_deadline sooner(uo_deadline deadline, uint64_t nanoseconds)
{
	bool realtime = deadline != UO_FOREVER && deadline & UO_REALTIME;
	struct timespec now;
	uo_deadline then;

	clock_gettime(realtime ? CLOCK_REALTIME : CLOCK_MONOTONIC, &now);
	then = uo_at(&now, realtime) + nanoseconds;
	return then < deadline ? then : deadline;
}

static int doze(struct uo_lock lock, struct waiter *waiter, uo_token holder, uint32_t deaths,
		uo_deadline deadline)
{
	int error;

	if (!waiter->counted) {
		uo_fetch_add(&lock.state_->sleepers, 1);
		waiter->counted = true;
		waiter->alarm = NAP ? sooner(deadline, NAP) : deadline;
	}
	uo_inject("lock.counted");
	/* An early wake-up does not end the nap: the release may be in flight still. */
	error = uo_sleep(lock.heap_, &lock.state_->word, sizeof(holder), holder, deaths,
			 waiter->alarm);
	uo_inject("lock.woken");
	if (error == -ETIMEDOUT)
		waiter->alarm = deadline;
	return error;
}

static int contend(struct uo_lock lock, struct waiter *waiter, uo_token self, uo_deadline deadline)
{
	unsigned int backoff = FIRST_BACKOFF;

	for (;;) {
		uint32_t deaths = uo_deaths(lock.heap_);
		uo_token *at = &lock.state_->word, word = uo_get_ordered(at);
		int error;

		if (!uo_is_live(lock.heap_, lock.ref))
			return uo_lock_refuse_(-ESTALE, lock.capacity_);
		if (!word || !uo_alive(lock.heap_, word)) {
			uo_inject("lock.found");
			if (uo_cas(at, word, self))
				return enter(lock, self, word);
			continue;
		}
		if (uo_lock_held(lock))
			return uo_fail(-EDEADLK, "this thread holds the lock already");
		if (uo_expired(deadline))
			return uo_fail(-ETIMEDOUT, "the lock is held");
		if (backoff <= LAST_BACKOFF && back_off(at, word, backoff, deadline)) {
			backoff *= 2;
			continue;
		}

		error = doze(lock, waiter, word, deaths, deadline);
		if (!error)
			backoff = FIRST_BACKOFF;
		else if (error != -ETIMEDOUT)
			return error;
	}
}

int uo_lock_slow_(struct uo_heap *heap, uo_ref ref, uint32_t capacity, uo_deadline deadline)
{
	struct waiter waiter = {};
	struct uo_lock lock;
	uo_token self;
	int ret;

	if (!ref)
		return uo_lock_refuse_(-ENXIO, 0);
	lock = (struct uo_lock){ ref, heap, uo_address(heap, ref), capacity };
	self = uo_self(heap);
	if (!self)
		return -errno;
	if (!uo_lock_serial_)
		uo_lock_serial_ = uo_fetch_add(&last_serial, UO_LOCK_MARKS_) + UO_LOCK_MARKS_;

	ret = contend(lock, &waiter, self, deadline);
	/* A long sleep may outlast the lock, and its slot be another's. */
	if (waiter.counted && uo_is_live(heap, ref))
		uo_fetch_add(&lock.state_->sleepers, -1);
	return ret;
}
