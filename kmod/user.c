// SPDX-License-Identifier: GPL-2.0-only
/* Limits per user. A heap's memory counts against its owner, whoever makes it grow. */
#include <linux/cred.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "heap.h"

static unsigned int max_user_heaps = 1024;
module_param(max_user_heaps, uint, 0644);
MODULE_PARM_DESC(max_user_heaps, "Heaps that one user may own (default 1024)");

static unsigned int max_user_mb;
module_param(max_user_mb, uint, 0644);
MODULE_PARM_DESC(max_user_mb, "MiB in one user's heaps, tables included (default half of RAM)");

static unsigned int max_user_watches = 65536;
module_param(max_user_watches, uint, 0644);
MODULE_PARM_DESC(max_user_watches, "Words that one user's pollers may watch (default 65536)");

struct uo_user {
	struct list_head node;
	kuid_t uid;
	unsigned int refs;
	atomic_long_t used[UO_NR_RESOURCES];
};

static DEFINE_MUTEX(uo_users_lock); /* covers the list, and each user's refs */
static LIST_HEAD(uo_users);

void uo_user_setup(void)
{
	if (!max_user_mb)
		max_user_mb = totalram_pages() / 2 >> (20 - PAGE_SHIFT);
}

/* The caller's account, or NULL. */
struct uo_user *uo_user_get(void)
{
	struct uo_user *user;

	mutex_lock(&uo_users_lock);
	list_for_each_entry(user, &uo_users, node)
		if (uid_eq(user->uid, current_fsuid()))
			goto found;
	user = kzalloc(sizeof(*user), UO_GFP);
	if (!user)
		goto unlock;
	user->uid = current_fsuid();
	list_add(&user->node, &uo_users);
found:
	user->refs++;
unlock:
	mutex_unlock(&uo_users_lock);
	return user;
}

void uo_user_put(struct uo_user *user)
{
	mutex_lock(&uo_users_lock);
	if (!--user->refs) {
		list_del(&user->node);
		kfree(user);
	}
	mutex_unlock(&uo_users_lock);
}

static long uo_user_limit(enum uo_resource resource)
{
	switch (resource) {
	case UO_HEAPS:
		return READ_ONCE(max_user_heaps);
	case UO_BYTES:
		return (long)READ_ONCE(max_user_mb) << 20;
	default:
		return READ_ONCE(max_user_watches);
	}
}

int uo_user_charge(struct uo_user *user, enum uo_resource resource, long amount)
{
	long used = atomic_long_read(&user->used[resource]);

	do {
		if (used + amount > uo_user_limit(resource))
			return -EDQUOT;
	} while (!atomic_long_try_cmpxchg(&user->used[resource], &used, used + amount));
	return 0;
}

void uo_user_refund(struct uo_user *user, enum uo_resource resource, long amount)
{
	atomic_long_sub(amount, &user->used[resource]);
}
