// SPDX-License-Identifier: MIT
/* Looking up layouts, fields and kinds. None of it makes a system call. */
#include <stdio.h>

#include "internal.h"

static const char *const kind_names[] = { UO_KIND_NAMES };

const char *uo_kind_name(unsigned int kind)
{
	return kind >= UO_BOOL && kind <= UO_REF ? kind_names[kind] : NULL;
}

int uo_kind_find(const char *name)
{
	int kind;

	for (kind = UO_BOOL; kind <= UO_REF; kind++)
		if (!strcmp(name, kind_names[kind]))
			return kind;
	return uo_fail(-EINVAL,
		       "'%s' is not a kind: use bool, i8 to i64, u8 to u64, f32, f64 or ref", name);
}

int uo_layout_find(const struct uo_heap *heap, const char *name)
{
	return (int)uo_name_value(heap, UO_SPACE_LAYOUTS, name, strlen(name)) ?:
		       uo_fail(-ENOENT, "there is no layout '%s'", name);
}

static bool holds_statics(const struct uo_layout_entry *layout)
{
	const char *dollar = strrchr(layout->name, UO_STATICS_SUFFIX[0]);

	return dollar && !strcmp(dollar, UO_STATICS_SUFFIX);
}

int uo_field_at(const struct uo_heap *heap, uint32_t id, uint32_t index, struct uo_field *field)
{
	int error = resolve_field(heap, id, index, field);

	if (!error && holds_statics(layout_at(heap, id)))
		field->flags |= UO_FIELD_STATIC;
	return error;
}

static bool find_own(const struct uo_heap *heap, uint32_t id, const char *name,
		     struct uo_field *field)
{
	const struct uo_field_entry *fields;
	uint32_t i, count;

	fields = fields_of(heap, layout_at(heap, id), &count);
	for (i = 0; i < count; i++)
		if (!strcmp(fields[i].name, name))
			return !uo_field_at(heap, id, i, field);
	return false;
}

static bool find_static(const struct uo_heap *heap, uint32_t id, const char *name,
			struct uo_field *field)
{
	char holder[UO_IDENT_SIZE + sizeof(UO_STATICS_SUFFIX)];
	int length = sprintf(holder, "%s" UO_STATICS_SUFFIX, layout_at(heap, id)->name);

	id = (uint32_t)uo_name_value(heap, UO_SPACE_LAYOUTS, holder, length);
	return id && find_own(heap, id, name, field);
}

int uo_field_find(const struct uo_heap *heap, uint32_t id, const char *name, struct uo_field *field)
{
	const struct uo_layout_entry *layout = uo_layout(heap, id);
	int depth;

	if (!layout)
		return uo_fail(-ENOENT, "there is no layout number %u", id);
	for (depth = (int)layout->depth; depth >= 0; depth--) {
		id = layout->lineage[depth].layout;
		/* A field appended to an ancestor is inherited only if it fits what was embedded. */
		if (find_own(heap, id, name, field) && field->end_ <= layout->lineage[depth].room)
			return 0;
		if (find_static(heap, id, name, field))
			return 0;
	}
	return uo_fail(-ENOENT, "layout '%s' has no field '%s'", layout->name, name);
}

int uo_field_offset(const struct uo_field *field)
{
	if (field->flags & UO_FIELD_STATIC)
		return uo_fail(-EINVAL, "field '%s' is static, so it has no offset in an instance",
			       field->entry->name);
	return (int)field->offset_;
}

int uo_static_offset(const struct uo_field *field)
{
	if (!(field->flags & UO_FIELD_STATIC))
		return uo_fail(-EINVAL, "field '%s' is not static", field->entry->name);
	return (int)field->offset_;
}
