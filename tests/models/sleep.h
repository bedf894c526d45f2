/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The module's sleep, wake and death, as a structure built on them may assume. sleep.pml checks the
 * steps that make them look like this. Define N, the number of clients, first; client i has the
 * token i + 1. There is one word to sleep on.
 */
#define TOKEN (me + 1)
#define ALIVE(token) (!dead[(token) - 1])

bool dead[N];
bool asleep[N];
byte deaths;

/* uo_sleep(). @late is true if it gave up, which only an @impatient caller does. */
inline sleep(unchanged, impatient, late)
{
	asleep[me] = (unchanged);
	atomic {
		if
		:: !asleep[me] -> late = false
		:: asleep[me] && impatient -> asleep[me] = false; late = true
		fi
	}
}

/* uo_wake() of one sleeper: any of them. */
inline wake_one()
{
	atomic {
		if
		:: asleep[0] -> asleep[0] = false
		:: asleep[1] -> asleep[1] = false
		:: asleep[N - 1] -> asleep[N - 1] = false
		:: else
		fi
	}
}

/* One step will do: raising the count later than the mark only wakes more. */
inline die()
{
	dead[me] = true;
	deaths++;
	asleep[me] = false;
#ifndef MUTANT_DEATH_WAKES_NOBODY
	asleep[0] = false;
	asleep[1] = false;
	asleep[N - 1] = false
#endif
}

#if N < 2 || N > 3
#error "the steps above are written out for two or three clients"
#endif
