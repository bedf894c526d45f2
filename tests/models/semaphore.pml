/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The semaphore of lib/concurrent/semaphore.c, with two permits. Three clients take one each. The
 * limit is 1, and one client may be killed at any step. The variants have no kill: with
 * VARIANT_RAISED the limit goes from 0 to 2 and a client may keep its permit for good, and with
 * VARIANT_LOWERED it goes from 2 to 1 and one client only tries.
 *
 * No acquire ends with more holders than the limit that was in force when it claimed its word, and
 * nobody sleeps for ever beside a free permit. This also has MUTANT_DEATH_WAKES_NOBODY.
 */
#define N 3
#include "sleep.h"

#if defined(VARIANT_RAISED)
#define FROM 0
#define TO 2
#elif defined(VARIANT_LOWERED)
#define FROM 2
#define TO 1
#else
#define FROM 1
#define TO 1
#endif

#define HELD(permit) (holder[permit] && ALIVE(holder[permit]))
#define GRANTED(i) (granted[i] && !dead[i])

byte holder[2];
byte limit = FROM, reach = FROM;
bool gate; /* its low bit */
bool moved[N]; /* it has opened since this client set the bit */
bool granted[N];

inline open_gate()
{
	if
	:: atomic { gate -> gate = false; moved[0] = true; moved[1] = true; moved[2] = true }
	   wake_one()
	:: !gate
	fi
}

inline count_held()
{
	n = r > 0 && HELD(0);
	n = n + (r > 1 && HELD(1))
}

proctype client(byte me)
{
	byte count, l, r, n, permit;
	bool slept, late, strict;

	{
#ifdef VARIANT_LOWERED
		if
		:: me == 2 -> goto take
		:: else
		fi;
#else
		skip;
#endif
again:
		count = deaths;
#ifndef MUTANT_LOOKS_BEFORE_MARKING
		atomic { gate = true; moved[me] = false }
#endif
take:
		atomic { l = limit; r = reach; n = 0; permit = 0; strict = false }
		if
		:: r > l ->
			if
			:: !HELD(1) -> atomic { reach = limit; goto take }
			:: else
			fi;
			count_held();
			if
			:: n >= l -> goto wait
			:: else
			fi
		:: else
		fi;
		do
		:: atomic { permit < l && !HELD(permit) ->
			holder[permit] = TOKEN; strict = limit == TO; break }
		:: atomic { permit < l && HELD(permit) -> permit++ }
		:: permit >= l -> goto wait
		od;
#ifndef MUTANT_NO_SECOND_LOOK_AT_LIMIT
		atomic { l = limit; r = reach; n = 0 }
#ifndef MUTANT_NO_SECOND_COUNT
		if
		:: r > l -> count_held()
		:: else
		fi;
#endif
		if
		:: permit >= l || n > l -> holder[permit] = 0; open_gate(); goto take
		:: else
		fi;
#endif
		atomic {
			granted[me] = true;
			assert(!strict || GRANTED(0) + GRANTED(1) + GRANTED(2) <= limit);
			count = 0; strict = false; l = limit; r = reach; n = 0
		}
#ifndef MUTANT_WOKEN_WAKES_NO_OTHER
		if
		:: slept ->
			count_held();
			if
			:: n < l -> open_gate()
			:: else
			fi
		:: else
		fi;
#endif
#ifdef VARIANT_RAISED
		if
		:: me == 0 -> goto done
		:: true
		fi;
#endif
		atomic {
			granted[me] = false;
			holder[permit] = 0;
			permit = 0; l = 0; r = 0; n = 0; slept = false
		}
#ifndef MUTANT_RELEASE_WAKES_NOBODY
		open_gate();
#endif
		goto done;
wait:
#ifdef VARIANT_LOWERED
		if
		:: atomic { me == 2 -> l = 0; r = 0; n = 0; permit = 0; goto done }
		:: me != 2
		fi;
#endif
#ifdef MUTANT_LOOKS_BEFORE_MARKING
		atomic { gate = true; moved[me] = false }
#endif
		atomic { l = 0; r = 0; n = 0; permit = 0 }
		sleep(!moved[me] && deaths == count, false, late);
		atomic { slept = true; count = 0; goto again }
done:		skip
	} unless {
		dead[me]
	}
}

proctype administrator()
{
#if FROM != TO
	atomic { limit = TO; reach = (FROM > TO -> FROM : TO) }
#ifndef MUTANT_NEW_LIMIT_WAKES_NOBODY
	open_gate();
#endif
#endif
	skip
}

proctype killer()
{
	byte me;

	if
#if FROM == TO
	:: atomic { die() }
#endif
	:: skip
	fi
}

init {
	atomic { run client(0); run client(1); run client(2); run administrator(); run killer() }
}
