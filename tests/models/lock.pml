/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The lock of lib/concurrent/lock.c: taking, sleeping, waking and recovery. Three clients take it
 * once each, and the first takes it again. Any may give up waiting, and any two may be killed at
 * any step. No two hold it, nobody sleeps for ever, and a taker is told just if the last holder
 * died. undo.pml has the log. This also has MUTANT_DEATH_WAKES_NOBODY.
 */
#define N 3
#define KILLS 2
#define WAITERS 4
#include "sleep.h"

byte word;
byte inside; /* the token of the last to enter, until it leaves */

proctype client(byte me; byte rounds)
{
	byte seen, count, owed;
	bool late;

	{
		skip;
again:
#ifndef MUTANT_DEATHS_READ_LATE
		count = deaths;
#endif
		seen = word;
		if
		:: !(seen & 3) || !ALIVE(seen & 3) ->
#ifdef MUTANT_TAKES_OVER_WITHOUT_CAS
			if
			:: seen -> word = seen
			:: else
			fi;
#endif
			atomic {
				if
				:: word == seen ->
					word = TOKEN | owed | (seen & WAITERS);
					assert(!inside || !ALIVE(inside));
					assert((seen != 0) == (inside != 0));
					inside = TOKEN;
					seen = 0; count = 0; owed = 0;
					goto held
				:: else -> goto again
				fi
			}
#ifdef MUTANT_GIVES_UP_OWING_THE_BIT
		:: seen && ALIVE(seen & 3) -> goto next
#else
		:: seen && ALIVE(seen & 3) && (!owed || seen & WAITERS) -> goto next
#endif
		:: seen && ALIVE(seen & 3)
		fi;
#ifdef MUTANT_DEATHS_READ_LATE
		count = deaths;
#endif
		atomic {
			if
			:: seen & WAITERS
			:: !(seen & WAITERS) && word == seen -> word = seen | WAITERS
			:: else -> goto again
			fi
		}
		sleep(word == (seen | WAITERS) && deaths == count, me == 1, late);
		atomic {
			seen = 0; count = 0;
			if
			:: late -> goto next
			:: else
			fi;
#ifndef MUTANT_WOKEN_FORGETS_THE_BIT
			owed = WAITERS;
#endif
			goto again
		}
held:
		atomic { seen = word; word = 0; inside = 0 }
#ifndef MUTANT_RELEASE_WAKES_NOBODY
		if
		:: seen & WAITERS -> wake_one()
		:: else
		fi;
#endif
next:
		atomic {
			seen = 0; count = 0; owed = 0; late = false;
			rounds--;
			if
			:: rounds -> goto again
			:: else
			fi
		}
	} unless {
		dead[me]
	}
}

/* It may stop at any point, so a sleeper that only a further death would wake is caught. */
proctype killer()
{
	byte me;

	do
	:: atomic {
		deaths < KILLS ->
		if
		:: !dead[0] -> me = 0
		:: !dead[1] -> me = 1
		:: !dead[2] -> me = 2
		fi;
		die();
		me = 0
	}
	:: break
	od
}

init {
	atomic { run client(0, 2); run client(1, 1); run client(2, 1); run killer() }
}
