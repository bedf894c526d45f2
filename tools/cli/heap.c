// SPDX-License-Identifier: MIT
/* Opening, making and removing heaps. */
#include <grp.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

struct uo_heap *open_heap(const char *name, unsigned int flags)
{
	struct uo_heap *heap = uo_open(name, flags);

	if (!heap && errno == ENOENT)
		die("no heap is named '%s'; make one with unsafeobj create, or see unsafeobj ls",
		    name);
	must(heap ? 0 : -errno);
	return heap;
}

static uint32_t parse_mode(const char *text)
{
	unsigned long mode = strtoul(text, NULL, 8);

	if (text[strspn(text, "01234567")] || !mode || mode > 0777)
		die("--mode must be octal, from 1 to 777, such as 0640; not '%s'", text);
	return mode;
}

static uint32_t parse_group(const char *text)
{
	struct group *group = getgrnam(text);
	uint64_t gid = group ? group->gr_gid : 0;

	if (!group && (parse_value(UO_U32, text, &gid) || gid == UO_OWN_GROUP))
		die("no group is named '%s'", text);
	/* To the library, 0 is the caller's own group. */
	if (!gid && getegid())
		die("a heap can have group 0 only if that is your primary group");
	return gid;
}

struct uo_heap_options heap_options(const struct args *args)
{
	const char *mode = option(args, "mode"), *group = option(args, "group");
	const char *size = option(args, "max-size");

	return (struct uo_heap_options){
		.max_size = size ? parse_size("--max-size", size) : 0,
		.mode = mode ? parse_mode(mode) : 0,
		.gid = group ? parse_group(group) : 0,
	};
}
