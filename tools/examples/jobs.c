// SPDX-License-Identifier: MIT
/* An epoll loop feeds a queue of jobs and drains a queue of results, while one worker is killed. */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <unsafeobj.h>

#define WORKERS 3
#define JOBS 1000
#define FATAL_JOB 500

struct result {
	int job, square;
};

static int work(struct uo_queue *jobs, struct uo_queue *results)
{
	struct result result;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (uo_queue_receive(jobs, &result.job, sizeof(result.job), UO_FOREVER) > 0) {
		if (result.job == FATAL_JOB)
			raise(SIGKILL);
		result.square = result.job * result.job;
		if (uo_queue_send(results, &result, sizeof(result), UO_FOREVER))
			break;
	}
	errx(1, "%s", uo_error());
}

int main(void)
{
	struct uo_heap *heap = uo_open(NULL, 0);
	struct uo_queue *jobs = heap ? uo_queue_open(heap, "jobs", 16, sizeof(int)) : NULL;
	struct uo_queue *results =
		jobs ? uo_queue_open(heap, "results", 16, sizeof(struct result)) : NULL;
	int poller = results ? uo_poller(heap) : -1, epoll = epoll_create1(0);
	struct epoll_event ready = { .events = EPOLLIN };
	int next = 0, done = 0, deaths = 0;
	bool seen[JOBS] = { false };
	struct result result;
	struct uo_event event;

	if (poller < 0 || uo_queue_watch(jobs, poller, UO_QUEUE_ROOM, 0) ||
	    uo_queue_watch(results, poller, UO_QUEUE_MESSAGES, 0))
		errx(1, "%s", uo_error());
	if (epoll_ctl(epoll, EPOLL_CTL_ADD, poller, &ready))
		err(1, "epoll");
	for (int i = 0; i < WORKERS; i++)
		if (!fork())
			return work(jobs, results);

	for (;;) {
		/* Each loop runs until it would block, which is what asks for the next event. */
		while (next < JOBS && !uo_queue_send(jobs, &next, sizeof(next), UO_NOW))
			next++;
		for (; uo_queue_receive(results, &result, sizeof(result), UO_NOW) > 0; done++) {
			if (result.square != result.job * result.job || seen[result.job])
				errx(1, "the result of job %d is wrong, or came twice", result.job);
			seen[result.job] = true;
		}
		if (deaths && done + deaths == JOBS)
			break;
		if (epoll_wait(epoll, &ready, 1, 30000) != 1)
			errx(1, "stuck after %d results", done);
		while (uo_events(poller, &event, 1) > 0)
			deaths += event.type == UO_EVENT_DEATH;
	}
	printf("%d jobs done, and %d lost with its worker\n", done, deaths);
	return deaths != 1 || seen[FATAL_JOB];
}
