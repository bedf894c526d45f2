/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The lock of lib/concurrent/lock.c: taking, sleeping, waking and recovery. Three clients take it
 * once each, and the first takes it again. Any may give up waiting, and any two may be killed at
 * any step. No two hold it, nobody sleeps for ever, and a taker is told just if the last holder
 * died. undo.pml has the log. This also has MUTANT_DEATH_WAKES_NOBODY.
 *
 * In VARIANT_STORE_BUFFER a release may load the count before its store is seen, and a waiter takes
 * one nap after it counts itself. The assumption is that a release which was in flight then lands
 * before the nap ends; MUTANT_RELEASE_OUTLASTS_NAP shows that it is needed. No other timer runs.
 */
#define N 3
#define KILLS 2
#include "sleep.h"

byte word, sleepers;
byte inside; /* the token of the last to enter, until it leaves */
byte flying; /* the token of a release that has found no sleeper, until its store is seen */

#if defined(VARIANT_STORE_BUFFER) && !defined(MUTANT_NO_NAP)
#define NAPS true
#else
#define NAPS false
#endif

#ifdef MUTANT_RELEASE_OUTLASTS_NAP
#define NAP_ENDS (NAPS && !napped)
#else
#define NAP_ENDS (NAPS && !napped && (!flying || !ALIVE(flying)))
#endif

#ifdef MUTANT_SLEEPS_UNCOUNTED
#define WEIGHT 0
#else
#define WEIGHT 1
#endif

inline uncount()
{
	sleepers = sleepers - counted * WEIGHT;
	counted = false
}

proctype client(byte me; byte rounds)
{
	byte seen, count;
	bool late, counted, napped;

	{
		skip;
again:
#ifndef MUTANT_DEATHS_READ_LATE
		count = deaths;
#endif
		seen = word;
		if
		:: !seen || !ALIVE(seen) ->
#ifdef MUTANT_TAKES_OVER_WITHOUT_CAS
			if
			:: seen -> word = seen
			:: else
			fi;
#endif
			atomic {
				if
				:: word == seen ->
					word = TOKEN;
					assert(!inside || !ALIVE(inside));
					assert((seen != 0) == (inside != 0));
					inside = TOKEN;
					seen = 0; count = 0;
					goto held
				:: else -> goto again
				fi
			}
		:: seen && ALIVE(seen) && me == 1 -> goto next
		:: seen && ALIVE(seen)
		fi;
#ifdef MUTANT_DEATHS_READ_LATE
		count = deaths;
#endif
		atomic { sleepers = sleepers + !counted * WEIGHT; counted = true }
		sleep(word == seen && deaths == count, (me == 1 || NAP_ENDS), late);
		atomic {
#ifdef MUTANT_UNCOUNTED_BETWEEN_SLEEPS
			uncount();
#endif
			if
			:: late && NAP_ENDS -> napped = true; late = false
			:: !late || me == 1
			fi;
			seen = 0; count = 0;
			if
			:: late -> goto next
#ifdef MUTANT_WOKEN_GIVES_UP_WITHOUT_LOOKING
			:: me == 1 -> goto next
#endif
			:: !late -> goto again
			fi
		}
held:
		atomic { uncount(); napped = false }
		if
#ifdef VARIANT_STORE_BUFFER
		:: atomic { !sleepers -> flying = TOKEN }
			atomic { word = 0; inside = 0; flying = 0 }
#endif
		:: atomic { word = 0; inside = 0 }
			if
			:: sleepers -> wake_one()
			:: else
			fi
		fi;
next:
		atomic {
			uncount();
			seen = 0; count = 0; late = false; napped = false;
			rounds--;
			if
			:: rounds -> goto again
			:: else
			fi
		}
	} unless {
		atomic { dead[me] -> seen = 0; count = 0; late = 0; counted = 0; napped = 0 }
	}
}

/* It may stop at any point, so a sleeper that only a further death would wake is caught. */
proctype killer()
{
	byte me;

	do
	:: atomic {
		if
		:: !dead[0] -> me = 0
		:: !dead[1] -> me = 1
		:: !dead[2] -> me = 2
		fi;
		die();
		me = 0;
		if
		:: deaths == KILLS -> break
		:: else
		fi
	}
	:: break
	od
}

init {
	atomic { run client(0, 2); run client(1, 1); run client(2, 1); run killer() }
}
