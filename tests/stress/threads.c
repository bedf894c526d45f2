// SPDX-License-Identifier: GPL-2.0-only
/* The workload in threads over the native rig, for ThreadSanitizer. A client dies by closing. */
#include "work.h"

#define LIVES 20
#define STEPS 1000

static struct worker auditor;

static void *live(void *seat)
{
	struct worker w;

	for (int life = 0; life < LIVES; life++) {
		worker_open(&w, "threads", (uintptr_t)seat, (uintptr_t)seat * LIVES + life + 1);
		for (int i = 0; i < STEPS; i++)
			worker_step(&w, false);
		/* Half of a transfer, for the next holder to undo. */
		MUST(uo_lock(w.lock, UO_FOREVER) >= 0 &&
		     !uo_lock_add(w.lock, &w.bank->balances[0], 1));
		MUST(uo_acquire(w.semaphore, UO_NOW) >= 0 || errno == ETIMEDOUT);
		worker_close(&w);
	}
	return NULL;
}

int main(void)
{
	pthread_t threads[SEATS];

	alarm(600);
	worker_open(&auditor, "threads", 0, 1);
	for (uintptr_t seat = 0; seat < SEATS; seat++)
		MUST(!pthread_create(&threads[seat], NULL, live, (void *)seat));
	for (int seat = 0; seat < SEATS; seat++) {
		MUST(!pthread_join(threads[seat], NULL));
		audit_seat(&auditor, seat);
	}
	audit_all(&auditor);
	worker_close(&auditor);
	printf("TAP version 13\n1..1\nok 1 %d steps in %d threads\n", SEATS * LIVES * STEPS, SEATS);
	return 0;
}
