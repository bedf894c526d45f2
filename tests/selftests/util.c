// SPDX-License-Identifier: GPL-2.0-only
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "../../lib/inject.h"
#include "util.h"

static cpu_set_t usable_cpus;
static const char *inject_prefix;
static int inject_countdown, inject_signal;

static void __attribute__((constructor)) start(void)
{
#ifndef ON_RIG
	if (access(UO_DEVICE, F_OK)) {
		puts("TAP version 13\n1..0 # SKIP " UO_DEVICE " is absent");
		exit(4);
	}
#endif
	MUST(!sched_getaffinity(0, sizeof(usable_cpus), &usable_cpus));
}

void must_failed(const char *file, int line, const char *condition)
{
	dprintf(STDERR_FILENO, "# %s:%d: not so: %s (errno %d; last error: %s)\n", file, line,
		condition, errno, uo_error());
	abort();
}

pid_t fork_child(void)
{
	pid_t pid = fork();

	MUST(pid >= 0);
	if (!pid)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return pid;
}

int reap(pid_t pid)
{
	int status;

	MUST(TEMP_FAILURE_RETRY(waitpid(pid, &status, WUNTRACED)) == pid);
	if (WIFSTOPPED(status))
		return STOPPED;
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

void slay(pid_t pid)
{
	MUST(!kill(pid, SIGKILL));
	MUST(reap(pid) == KILLED);
}

bool reap_all(void)
{
	bool ok = true;
	int status;

	while (TEMP_FAILURE_RETRY(wait(&status)) > 0)
		ok &= !status;
	return ok;
}

void settle(struct uo_heap *heap)
{
	EVENTUALLY(!stat_of(heap).nr_unreaped);
}

void inject(const char *prefix, int nth, int signal)
{
	inject_prefix = prefix;
	inject_countdown = nth;
	inject_signal = signal;
}

void uo_inject(const char *point)
{
	if (inject_countdown > 0 && !strncmp(point, inject_prefix, strlen(inject_prefix)) &&
	    !--inject_countdown)
		raise(inject_signal);
}

struct uo_heap *new_heap(uint64_t max_size)
{
	struct uo_heap_options options = { .max_size = max_size };
	struct uo_heap *heap = uo_open_with(NULL, 0, &options);

	MUST(heap);
	return heap;
}

struct uo_heap_info stat_of(const struct uo_heap *heap)
{
	struct uo_heap_info info;

	MUST(!uo_stat(heap, &info));
	return info;
}

void *shared(size_t size)
{
	void *p = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	MUST(p != MAP_FAILED);
	return p;
}

const char *text(const char *format, ...)
{
	static _Thread_local char buffer[2048];
	va_list args;

	va_start(args, format);
	vsnprintf(buffer, sizeof(buffer), format, args);
	va_end(args);
	return buffer;
}

void write_file(const char *path, const char *contents)
{
	int fd = open(path, O_WRONLY);

	MUST(fd >= 0);
	MUST(write(fd, contents, strlen(contents)) == (ssize_t)strlen(contents));
	close(fd);
}

void pin(unsigned int nth)
{
	int skip = (int)(nth % CPU_COUNT(&usable_cpus)), cpu = 0;
	cpu_set_t set;

	while (!CPU_ISSET(cpu, &usable_cpus) || skip--)
		cpu++;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	MUST(!sched_setaffinity(0, sizeof(set), &set));
}

void become(uid_t id)
{
	struct stat device;

	MUST(!stat(UO_DEVICE, &device));
	MUST(!setgroups(1, &device.st_gid) && !setgid(id) && !setuid(id));
}

uint64_t now(void)
{
	return uo_after(0);
}

unsigned int scaled(unsigned int count)
{
	const char *guest = getenv("UNSAFEOBJ_GUEST");

	return guest && !strcmp(guest, "debug") ? count / 10 : count;
}
