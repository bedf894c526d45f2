/* SPDX-License-Identifier: MIT */
/*
 * A lock whose holder may die. Stores made through it are then undone, so the next holder sees all
 * of an update or none.
 *
 *	struct uo_lock bank = uo_lock_named(heap, "bank");
 *
 *	uo_lock(bank, UO_FOREVER);
 *	uo_lock_add(bank, &from->balance, -10);
 *	uo_lock_add(bank, &to->balance, 10);
 *	uo_unlock(bank);
 *
 * A thread holds the lock, and must release it before it exits. A handle is a value: copy it
 * freely; it needs no closing and works in a forked child. lib/concurrent/lock.c argues that the
 * steps here are correct.
 */
#ifndef UNSAFEOBJ_LOCK_H
#define UNSAFEOBJ_LOCK_H

#include <unsafeobj/object.h>
#include <unsafeobj/wait.h>

UO_BEGIN_

/* How many stores one update may make: unless the lock's creator chooses, and at most. */
#define UO_LOCK_STORES 256U
#define UO_LOCK_MAX_STORES (1U << 19)

/* From uo_lock(): the holder before died, and what it had not committed has been undone. */
#define UO_RECOVERED 1

/* The log follows: a uo_undo_refs_ for each store, then a uo_undo_bits_ for each. */
struct uo_lock_state_ {
	uint64_t word; /* 0, or the holder's token */
	uint64_t sleepers; /* from first sleep to end of wait; one that is killed stays counted */
	uint64_t thread; /* the holder's uo_lock_thread_() plus its first refusal, or 0 */
	uint64_t log; /* the version, above the number of entries */
};

#define UO_LOCK_ENTRIES_ 0xfffffULL
/* More than the errno of any refused store. */
#define UO_LOCK_MARKS_ 64U

struct uo_undo_refs_ {
	uo_ref object;
	uo_ref old; /* if the kind is UO_REF */
};

struct uo_undo_bits_ {
	uint64_t place; /* the offset in the object, above four bits of kind */
	uint64_t old; /* for any other kind */
};

struct uo_lock {
	uo_ref ref; /* UO_NULL if the call that made the handle failed */
	struct uo_heap *heap_;
	struct uo_lock_state_ *state_;
	uint32_t capacity_;
};

struct uo_lock_info {
	uo_token holder; /* alive or dead; 0 if the lock is free */
	uint32_t waiters; /* threads asleep */
	uint32_t stores; /* made by the holder, and not yet committed */
	uint32_t max_stores;
};

/*
 * Finds, or makes, the lock @name; a reader can only find it. A new one has room for @stores,
 * rounded up to a power of two, at 32 bytes each. One that exists keeps the room that it has.
 */
UO_API struct uo_lock uo_lock_named(struct uo_heap *heap, const char *name);
UO_API struct uo_lock uo_lock_sized(struct uo_heap *heap, const char *name, uint32_t stores);

/* A handle on the lock @ref. EPROTOTYPE if that is no lock. */
UO_API struct uo_lock uo_lock_of(struct uo_heap *heap, uo_ref ref);

/* For anyone, readers too. */
UO_API int uo_lock_stat(struct uo_lock lock, struct uo_lock_info *info);

/* Undoes the stores since the lock or the last commit, and forgets refusals. It keeps the lock. */
UO_API int uo_lock_rollback(struct uo_lock lock);

/* memmove() into one object: a store for each aligned 8 bytes. A refusal writes nothing. */
UO_API int uo_lock_write(struct uo_lock lock, void *to, const void *from, size_t size);

/*
 * Copies @size bytes of one object as of the last commit, without the lock. Readers may. It never
 * waits for a holder, be that running, stopped or dead, but starts again if one commits meanwhile.
 */
UO_API int uo_lock_snapshot(struct uo_lock lock, void *to, const void *from, size_t size,
			    uo_deadline deadline);

/*
 * One attempt at a snapshot, for several objects. All reads that succeed with one version show
 * the same moment. EAGAIN once that version is past: take a new one and start again.
 */
UO_API uint64_t uo_lock_version(struct uo_lock lock);
UO_API int uo_lock_read(struct uo_lock lock, uint64_t version, void *to, const void *from,
			size_t size);

UO_API int uo_lock_slow_(struct uo_heap *heap, uo_ref ref, uint32_t capacity, uo_deadline deadline);
UO_API int uo_lock_refuse_(int error, uint32_t capacity) __attribute__((__cold__));
UO_API int uo_lock_spoil_(struct uo_lock_state_ *state, int error, uint32_t capacity)
	__attribute__((__cold__));
UO_API int uo_lock_abort_(struct uo_heap *heap, uo_ref ref, uint32_t capacity)
	__attribute__((__cold__));

/* 0 until the thread's first uo_lock(), then a multiple of UO_LOCK_MARKS_ that is never reused. */
extern UO_API __thread uint64_t uo_lock_serial_ __attribute__((__tls_model__("initial-exec")));

#ifdef UO_INJECT
void uo_inject(const char *point);
#define UO_LOCK_STEP_(point) uo_inject(point)
#else
#define UO_LOCK_STEP_(point) ((void)0)
#endif

/* Tells the calling thread from the others of its process, and from those of other clients. */
UO_HELPER_ uint64_t uo_lock_thread_(uo_token self)
{
	/* Inverted, or a thread with neither token nor serial would match a free lock. */
	return ~(self * 0x9e3779b97f4a7c15ULL + uo_lock_serial_) & -(uint64_t)UO_LOCK_MARKS_;
}

/* For the holder, 0 or the errno of its first refused store. For others, UO_LOCK_MARKS_ or more. */
UO_HELPER_ uint64_t uo_lock_mark_(struct uo_lock lock)
{
	if (uo_unlikely_(!lock.state_))
		return UO_LOCK_MARKS_;
	return uo_get(&lock.state_->thread) ^ uo_lock_thread_(uo_self_if_joined(lock.heap_));
}

UO_HELPER_ struct uo_undo_refs_ *uo_lock_refs_(struct uo_lock lock)
{
	return (struct uo_undo_refs_ *)(void *)(lock.state_ + 1);
}

UO_HELPER_ struct uo_undo_bits_ *uo_lock_bits_(struct uo_lock lock)
{
	return (struct uo_undo_bits_ *)(void *)(uo_lock_refs_(lock) + lock.capacity_);
}

/* Does the calling thread hold the lock? */
UO_INLINE bool uo_lock_held(struct uo_lock lock)
{
	return uo_lock_mark_(lock) < UO_LOCK_MARKS_;
}

/*
 * Takes the lock, and returns 0 or UO_RECOVERED. UO_NOW makes it a try. EDEADLK if this thread
 * holds it already through the same heap handle, EACCES for a reader, and ETIMEDOUT and EINTR as in
 * <unsafeobj/wait.h>.
 */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wshadow"
UO_INLINE int uo_lock(struct uo_lock lock, uo_deadline deadline)
{
	uo_token self = lock.state_ ? uo_self_if_joined(lock.heap_) : 0;

	if (uo_unlikely_(!self || !uo_lock_serial_ ||
			 uo_ref_of(lock.heap_, lock.state_) != lock.ref ||
			 !uo_cas(&lock.state_->word, 0, self)))
		return uo_lock_slow_(lock.heap_, lock.ref, lock.capacity_, deadline);
	UO_LOCK_STEP_("lock.taken");
	uo_put(&lock.state_->thread, uo_lock_thread_(self));
	return 0;
}
#pragma GCC diagnostic pop

/* Empties the log and, unless it was empty, raises the version. Pairs with uo_lock_version(). */
UO_HELPER_ void uo_lock_clear_(struct uo_lock_state_ *state)
{
	uo_put_ordered(&state->log, (uo_get(&state->log) + UO_LOCK_ENTRIES_) & ~UO_LOCK_ENTRIES_);
	UO_LOCK_STEP_("lock.cleared");
}

/*
 * Makes the stores so far final, and keeps the lock. Commit before freeing what they unlinked. If
 * a store was refused, it rolls back instead and returns that error.
 */
UO_INLINE int uo_lock_commit(struct uo_lock lock)
{
	if (uo_unlikely_(uo_lock_mark_(lock)))
		return uo_lock_abort_(lock.heap_, lock.ref, lock.capacity_);
	uo_lock_clear_(lock.state_);
	return 0;
}

/*
 * Commits, and releases even if that rolls back. This, and every call for the holder, gives any
 * other thread EPERM.
 */
UO_INLINE int uo_unlock(struct uo_lock lock)
{
	int error = uo_lock_commit(lock);

	if (uo_unlikely_(error) && !uo_lock_held(lock))
		return error;
	uo_put(&lock.state_->thread, 0);
	UO_LOCK_STEP_("lock.leaving");
#if defined(__x86_64__) || defined(__i386__)
	/* A fence here would nearly double the lock's cost. Sleepers make up for it: see lock.c. */
	uo_put_ordered(&lock.state_->word, 0);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
#else
	uo_put_volatile(&lock.state_->word, 0);
#endif
	UO_LOCK_STEP_("lock.released");
	if (uo_unlikely_(uo_get_volatile(&lock.state_->sleepers)))
		uo_notify(lock.heap_, &lock.state_->word, 1);
	return error;
}

/*
 * Logs, and then stores @value in, the field of @kind at @field; with @add, its sum with @value.
 * A refused store writes nothing: E2BIG if the log is full, EFAULT if the field is not an aligned
 * part of a live object. It also fails the update, which can then only be rolled back.
 */
UO_INLINE int uo_lock_store(struct uo_lock lock, void *field, unsigned int kind, uint64_t value,
			    bool add)
{
	unsigned int size = uo_kind_size(kind);
	uint64_t log, entry, offset, old;
	uo_ref object;

	if (uo_unlikely_(!uo_lock_held(lock)))
		return uo_lock_refuse_(-EPERM, lock.capacity_);
	if (uo_unlikely_(kind - 1 >= UO_REF))
		return uo_lock_spoil_(lock.state_, -EINVAL, lock.capacity_);
	object = uo_object_at(lock.heap_, field, size, &offset);
	if (uo_unlikely_(!object || (uintptr_t)field % size))
		return uo_lock_spoil_(lock.state_, -EFAULT, lock.capacity_);
	log = uo_get(&lock.state_->log);
	entry = log & UO_LOCK_ENTRIES_;
	if (uo_unlikely_(entry >= lock.capacity_))
		return uo_lock_spoil_(lock.state_, -E2BIG, lock.capacity_);

	old = uo_get_bits(field, kind);
	/* Whoever sees this entry change sees its version go: pairs with uo_lock_read(). */
	uo_store_fence();
	uo_put(&uo_lock_refs_(lock)[entry].object, object);
	uo_put(&uo_lock_bits_(lock)[entry].place, offset << 4 | kind);
	if (kind == UO_REF)
		uo_put(&uo_lock_refs_(lock)[entry].old, (uo_ref)old);
	else
		uo_put(&uo_lock_bits_(lock)[entry].old, old);
	UO_LOCK_STEP_("lock.noted");
	/* The entry, then its count, then the field: uo_lock_read() loads them in reverse. */
	uo_put_ordered(&lock.state_->log, log + 1);
	UO_LOCK_STEP_("lock.logged");
	uo_put_ordered_bits(field, kind, add ? uo_kind_add(kind, old, value) : value);
	UO_LOCK_STEP_("lock.stored");
	return 0;
}

UO_END_

/* *@p = @value and *@p += @value, through the lock, for a pointer to any scalar field. */
#define uo_lock_put(lock, p, value) \
	uo_lock_store(lock, p, UO_KIND_OF(p), UO_BITS_OF(p, value), false)
#define uo_lock_add(lock, p, value) \
	uo_lock_store(lock, p, UO_KIND_OF(p), UO_BITS_OF(p, value), true)

#endif
