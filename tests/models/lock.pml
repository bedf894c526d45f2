/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The lock of lib/concurrent/lock.c: taking, sleeping, waking and recovery. Three clients take it
 * once each, and the first takes it again. Any may give up waiting, and any two may be killed at
 * any step. No two hold it, nobody sleeps for ever, and a taker is told just if the last holder
 * died. undo.pml has the log. This also has MUTANT_DEATH_WAKES_NOBODY.
 *
 * Sleepers have no timer here, so it hides nothing, except in VARIANT_STORE_BUFFER. There a release
 * may load the count before its store is seen, and the timer rescues just the sleepers so missed.
 */
#define N 3
#define KILLS 2
#include "sleep.h"

byte word, sleepers;
byte inside; /* the token of the last to enter, until it leaves */
bool missed;

proctype client(byte me; byte rounds)
{
	byte seen, count;
	bool late;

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
#ifndef MUTANT_SLEEPS_UNCOUNTED
		sleepers++;
#endif
		sleep(word == seen && deaths == count, me == 1, late);
		atomic {
#ifndef MUTANT_SLEEPS_UNCOUNTED
			sleepers--;
#endif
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
		if
#ifdef VARIANT_STORE_BUFFER
		:: !sleepers ->
			atomic { word = 0; inside = 0; missed = missed || sleepers }
#endif
		:: atomic { word = 0; inside = 0 }
			if
			:: sleepers -> wake_one()
			:: else
			fi
		fi;
next:
		atomic {
			seen = 0; count = 0; late = false;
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

#ifndef MUTANT_SLEEPERS_HAVE_NO_TIMER
active proctype timer()
{
end:	do
	:: atomic { missed && timeout -> missed = false; wake_one() }
	od
}
#endif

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
