// SPDX-License-Identifier: MIT
/* Turning a declaration into a registered layout. */
#include <stdlib.h>

#include "internal.h"

static uint64_t round_up(uint64_t value, uint64_t step)
{
	return step ? (value + step - 1) / step * step : value;
}

/* Sizes and offsets that are too large stay too large, for the module to refuse. */
static uint32_t saturate(uint64_t value)
{
	return value > UO_MAX_SIZE ? UO_MAX_SIZE + 8 : (uint32_t)value;
}

static int copy_ident(char *to, const char *ident)
{
	size_t length = ident ? strlen(ident) : 0;

	if (length >= UO_IDENT_SIZE)
		return uo_fail(-ENAMETOOLONG,
			       "'%s': a layout's or a field's name has at most %d bytes", ident,
			       UO_IDENT_SIZE - 1);
	if (length)
		memcpy(to, ident, length + 1);
	return 0;
}

static int by_offset(const void *a, const void *b)
{
	const struct uo_field_entry *left = a, *right = b;

	return (left->offset > right->offset) - (left->offset < right->offset);
}

/* Fills in @fields, by rising offset, and the layout's size. */
static int place_fields(const struct uo_decl *decl, struct uo_register_args *args,
			struct uo_field_entry *fields)
{
	uint64_t next = args->base, end = args->base, size = decl->size;
	uint32_t i;

	for (i = 0; i < decl->nr_fields; i++) {
		const struct uo_field_decl *from = &decl->fields[i];
		unsigned int width = uo_kind_size(from->kind);
		int error = copy_ident(fields[i].name, from->name) ?:
				    copy_ident(fields[i].target, from->target);

		if (error)
			return error;
		next = from->offset == UO_AUTO ? round_up(next, from->count ? width : 8) :
						 from->offset;
		fields[i].offset = saturate(next);
		fields[i].count = from->count;
		fields[i].kind = from->kind;
		fields[i].flags = from->flags;
		/* Padding at the end of a struct does not come before its tail. */
		if (!from->count)
			size = next;
		next += (uint64_t)from->count * width;
		end = next > end ? next : end;
	}
	qsort(fields, decl->nr_fields, sizeof(*fields), by_offset);
	args->size = saturate(round_up(size ?: end ?: 8, 8));
	return 0;
}

static int find_parent(struct uo_heap *heap, const struct uo_decl *decl,
		       struct uo_register_args *args)
{
	const struct uo_layout_entry *parent;
	int id;

	if (!decl->parent_ && !decl->parent)
		return 0;
	id = decl->parent_ ? uo_resolve_(heap, decl->parent_()) :
			     uo_layout_find(heap, decl->parent);
	if (id < 0)
		return id;
	parent = layout_at(heap, id);
	args->parent = id;
	args->base = decl->base ?: uo_get(&parent->size);
	if (!decl->align)
		args->align = parent->align;
	return 0;
}

int uo_register(struct uo_heap *heap, const struct uo_decl *decl)
{
	struct uo_register_args args = {
		.nr_fields = decl->nr_fields,
		.align = decl->align <= 2 || decl->align == 4 ? 8 : decl->align,
		.flags = decl->flags,
		.base = decl->base,
	};
	struct uo_field_entry *fields;
	int ret = copy_ident(args.name, decl->name) ?: find_parent(heap, decl, &args);

	if (ret)
		return ret;
	if (decl->nr_fields > UO_MAX_FIELDS)
		return uo_fail(-E2BIG, "layout '%s' has more than %d fields", args.name,
			       UO_MAX_FIELDS);
	fields = calloc(decl->nr_fields + 1, sizeof(*fields));
	if (!fields)
		return uo_fail(-ENOMEM, NULL);
	args.fields = (uintptr_t)fields;
	ret = place_fields(decl, &args, fields);
	if (!ret) {
		ret = call(heap, UO_IOC_REGISTER, &args);
		if (ret < 0)
			uo_explain(heap, &args, ret);
	}
	free(fields);
	return ret;
}

/* Where each handle remembers what became of @decl; or 0, which remembers nothing. */
uint32_t uo_decl_key(struct uo_decl *decl)
{
	static uint32_t last_key;

	if (!uo_get(&decl->key_) && uo_get(&last_key) < MAX_DECLS) {
		uint32_t key = uo_fetch_add(&last_key, 1) + 1;

		uo_cas(&decl->key_, 0, key < MAX_DECLS ? key : 0);
	}
	return uo_get(&decl->key_);
}

int uo_resolve_slow_(struct uo_heap *heap, struct uo_decl *decl)
{
	uint32_t key = uo_decl_key(decl);
	int id = uo_register(heap, decl);

	if (id > 0 && key)
		uo_put_ordered(&heap->layouts_[key], id);
	return id;
}
