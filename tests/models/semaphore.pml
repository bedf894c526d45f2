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
#define PATIENT (FROM <= TO || me < 2)
#define GRANTED(i) (granted[i] && !dead[i])

byte holder[2];
byte limit = FROM, reach = FROM;
byte waiters;
bool moved[N]; /* the gate, since this client read it */
bool looking[N]; /* it may yet compare the gate; forgetting the rest saves states */
bool granted[N];

inline open_gate(all)
{
	if
	:: waiters ->
#ifndef MUTANT_GATE_DOES_NOT_MOVE
		atomic { moved[0] = looking[0]; moved[1] = looking[1]; moved[2] = looking[2] }
#endif
		if
		:: all -> atomic { asleep[0] = false; asleep[1] = false; asleep[2] = false }
		:: else -> wake_one()
		fi
	:: else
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
	bool late, strict;

	{
		atomic { waiters = waiters + PATIENT }
again:
		atomic { count = deaths; moved[me] = false; looking[me] = PATIENT }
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
			holder[permit] = TOKEN; strict = limit == TO;
			l = 0; r = 0; n = 0; break }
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
		:: atomic {
			permit >= l || n > l -> holder[permit] = 0;
			l = 0; r = 0; n = 0; permit = 0; strict = false
		   }
		   open_gate(false);
		   goto take
		:: else
		fi;
#endif
		atomic {
			granted[me] = true;
			assert(!strict || GRANTED(0) + GRANTED(1) + GRANTED(2) <= limit);
			waiters = waiters - PATIENT;
			count = 0; strict = false; l = 0; r = 0; n = 0;
			looking[me] = false; moved[me] = false
		}
#ifdef VARIANT_RAISED
		if
		:: me == 0 -> goto done
		:: true
		fi;
#endif
		atomic {
			granted[me] = false;
			holder[permit] = 0;
			permit = 0
		}
#ifndef MUTANT_RELEASE_WAKES_NOBODY
		open_gate(false);
#endif
		goto done;
wait:
		atomic {
			l = 0; r = 0; n = 0; permit = 0;
			if
			:: !PATIENT -> goto done
			:: else
			fi
		}
		sleep(!moved[me] && deaths == count, false, late);
		atomic { count = 0; looking[me] = false; moved[me] = false; goto again }
done:		skip
	} unless {
		dead[me]
	}
}

/* Changes the limit, or else may kill a client: any will do, as they are alike. */
proctype administrator()
{
#if FROM == TO
	byte me;

	if
	:: atomic { die() }
	:: skip
	fi
#else
	atomic { limit = TO; reach = (FROM > TO -> FROM : TO) }
#ifdef MUTANT_NEW_LIMIT_WAKES_ONE
	open_gate(false)
#else
	open_gate(true)
#endif
#endif
}

init {
	atomic { run client(0); run client(1); run client(2); run administrator() }
}
