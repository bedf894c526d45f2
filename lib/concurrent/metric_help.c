// SPDX-License-Identifier: MIT
/*
 * A metric's help is a byte array under a name of its own, made in one step and never changed. New
 * text replaces the array, so a reader sees the old text, the new, or for a moment none.
 */
#include <string.h>

#include "../inject.h"
#include "metric.h"

#define HELP_PREFIX "uo.help:"

/* The length of the text, or an error. */
static int copy_help(const struct uo_heap *heap, uo_ref ref, char help[UO_MAX_HELP + 1])
{
	uint64_t length;
	const char *bytes = uo_elements(heap, ref, UO_U8, &length);

	if (!bytes)
		return -errno;
	if (length > UO_MAX_HELP)
		length = UO_MAX_HELP;
	for (size_t i = 0; i < length; i++)
		help[i] = uo_get(&bytes[i]);
	help[length] = '\0';
	return still_live(heap, ref) ? (int)strlen(help) : -ESTALE;
}

size_t uo_metric_get_help(const struct uo_heap *heap, const char *name, char help[UO_MAX_HELP + 1])
{
	char key[UO_MAX_NAME + 1];
	uo_ref ref = uo_metric_key(HELP_PREFIX, name, key) ? UO_NULL : uo_lookup(heap, key);
	int length = ref ? copy_help(heap, ref, help) : 0;

	if (length > 0)
		return length;
	*help = '\0';
	return 0;
}

/* True if there was any. */
bool uo_metric_forget_help(struct uo_heap *heap, const char *name)
{
	char key[UO_MAX_NAME + 1];

	return !uo_metric_key(HELP_PREFIX, name, key) && !uo_delete(heap, key);
}

int uo_metric_set_help(struct uo_heap *heap, const char *name, const char *help)
{
	struct {
		uint64_t length;
		char text[UO_MAX_HELP + 1];
	} init;
	struct uo_spec spec = { .layout = UO_ARRAY_OF(UO_U8), .init = &init };
	char key[UO_MAX_NAME + 1], old[UO_MAX_HELP + 1];
	int result = uo_metric_key(HELP_PREFIX, name, key);
	uo_ref ref;

	if (result)
		return result;
	if (!uo_is_writable(heap))
		return uo_fail(-EACCES, NULL);
	if (!help || !*help) {
		result = uo_delete(heap, key);
		return result == -ENOENT ? 0 : result;
	}
	if (strlen(help) > UO_MAX_HELP)
		return uo_fail(-E2BIG, "help text has at most %d bytes", UO_MAX_HELP);

	spec.length = init.length = stpcpy(init.text, help) - init.text;
	spec.init_size = UO_ARRAY_BASE + (size_t)init.length;
	while (!(result = uo_create(heap, key, &spec, &ref))) {
		if (copy_help(heap, ref, old) > 0 && !strcmp(old, help))
			break;
		uo_free(heap, ref);
		uo_inject("metric.help.freed");
	}
	return result < 0 ? result : 0;
}
