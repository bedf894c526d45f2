/* SPDX-License-Identifier: GPL-2.0-only */
/* For children that an injection point may stop or kill, or that may run to their end. */
#ifndef UO_TEST_HALT_H
#define UO_TEST_HALT_H

#include "probe.h"

/* Has the child stopped or ended? It is left to be reaped. */
static inline bool has_halted(pid_t pid)
{
	siginfo_t info = {};

	MUST(!waitid(P_PID, pid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT));
	return info.si_pid;
}

/* Sees the child to its end. True if it was stopped or killed on the way. */
static inline bool resume(pid_t pid)
{
	int status = reap(pid);

	if (status == STOPPED)
		MUST(!kill(pid, SIGCONT) && !reap(pid));
	else
		MUST(!status || status == KILLED);
	return status;
}

#endif
