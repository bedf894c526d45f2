// SPDX-License-Identifier: MIT
/*
 * Making and finding queues. A queue is one object, and all zeros is an empty one, so uo_create()
 * makes it in a step that no kill can split and uo_delete() leaves nothing behind.
 *
 * A layout has only one tail, and refs must lie in a field of their own kind. So queues of refs
 * have a layout for each power of two, in which that field is an array of fixed length.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "queue.h"

/* The fewest refs that leave the slots after them aligned. */
#define MIN_REFS (_Alignof(struct queue_object) / sizeof(uo_ref))

static uint32_t power_of_two_from(uint32_t n)
{
	return n <= 1 ? 1 : 2U << (31 - __builtin_clz(n - 1));
}

static uint32_t refs_for(uint32_t capacity)
{
	return capacity < MIN_REFS ? MIN_REFS : power_of_two_from(capacity);
}

static uint32_t slot_stride(bool refs, uint32_t max_size)
{
	if (refs)
		return sizeof(struct queue_slot);
	return (sizeof(struct queue_slot) + max_size + LINE - 1) & -LINE;
}

static void layout_name(char name[UO_IDENT_SIZE], uint32_t nr_refs)
{
	if (nr_refs)
		snprintf(name, UO_IDENT_SIZE, "uo.ref_queue.%u", nr_refs);
	else
		strcpy(name, "uo.queue");
}

static int register_layout(struct uo_heap *heap, uint32_t nr_refs)
{
	UO_FIELDS_OF(queue_object);
	uint32_t size = sizeof(struct queue_object) + nr_refs * sizeof(uo_ref);
	const struct uo_field_decl fields[] = {
		UO_FINAL(length),
		UO_FINAL(capacity),
		UO_FINAL(max_size),
		UO_FIELD(bells),
		UO_FIELD(watches),
		UO_FIELD(tail),
		UO_FIELD(limit),
		UO_FIELD(head),
		{ "slots", NULL, UO_U8, 0, size, 0 },
		{ "refs", NULL, UO_REF, 0, sizeof(struct queue_object), nr_refs },
	};
	char name[UO_IDENT_SIZE];
	const struct uo_decl decl = {
		.name = name,
		.fields = fields,
		.nr_fields = sizeof(fields) / sizeof(fields[0]) - !nr_refs,
		.size = size,
		.align = _Alignof(struct queue_object),
	};

	layout_name(name, nr_refs);
	return uo_register(heap, &decl);
}

/* The length of the array of refs in instances of @layout, if they are queues. */
static int refs_in_layout(struct uo_heap *heap, uint32_t layout)
{
	const struct uo_layout_entry *entry = uo_layout(heap, layout);
	uint32_t nr_refs = (entry->size - sizeof(struct queue_object)) / sizeof(uo_ref);
	char name[UO_IDENT_SIZE];
	int error;

	layout_name(name, nr_refs);
	if (strcmp(name, entry->name))
		return uo_fail(-EPROTOTYPE, "the object is a %s, not a queue", entry->name);
	error = register_layout(heap, nr_refs);
	return error < 0 ? error : (int)nr_refs;
}

static int read_shape(struct uo_heap *heap, uo_ref ref, struct uo_queue *queue)
{
	int layout = uo_layout_of(heap, ref);
	int nr_refs = layout < 0 ? layout : refs_in_layout(heap, layout);
	int64_t length = nr_refs < 0 ? nr_refs : uo_length(heap, ref);

	if (length < 0)
		return length;
	queue->heap = heap;
	queue->ref = ref;
	queue->object = uo_address(heap, ref);
	queue->refs = nr_refs ? (uo_ref *)(queue->object + 1) : NULL;
	queue->slots = (char *)(queue->object + 1) + nr_refs * sizeof(uo_ref);
	queue->capacity = uo_get(&queue->object->capacity);
	queue->max_size = uo_get(&queue->object->max_size);
	queue->stride = slot_stride(nr_refs, queue->max_size);
	if (queue->capacity - 1 >= UO_QUEUE_MAX_CAPACITY || queue->max_size > UO_QUEUE_MAX_SIZE ||
	    (uint64_t)queue->capacity * queue->stride != (uint64_t)length ||
	    (nr_refs && (queue->capacity > (uint32_t)nr_refs || queue->max_size != sizeof(uo_ref))))
		return uo_fail(-EUCLEAN, "the queue's shape has been overwritten");
	queue->lap = power_of_two_from(queue->capacity);
	return 0;
}

struct uo_queue *uo_queue_of(struct uo_heap *heap, uo_ref ref)
{
	struct uo_queue shape = { 0 }, *queue;

	if (read_shape(heap, ref, &shape))
		return NULL;
	queue = malloc(sizeof(*queue));
	if (!queue) {
		uo_fail(-ENOMEM, "no memory for a queue's handle");
		return NULL;
	}
	*queue = shape;
	return queue;
}

struct uo_queue *uo_queue_find(struct uo_heap *heap, const char *name)
{
	uo_ref ref = uo_lookup(heap, name);

	return ref ? uo_queue_of(heap, ref) : NULL;
}

void uo_queue_close(struct uo_queue *queue)
{
	free(queue);
}

/* Whatever has the name, which may not be a queue, or else a new queue. */
static int find_or_create(struct uo_heap *heap, const char *name, bool refs, size_t capacity,
			  size_t max_size, uo_ref *ref)
{
	struct queue_object init = { .capacity = capacity, .max_size = max_size };
	struct uo_spec spec = {
		.flags = name ? UO_EXCL : 0,
		.init = &init,
		.init_size = offsetof(struct queue_object, bells),
	};
	int result;

	if (capacity - 1 >= UO_QUEUE_MAX_CAPACITY)
		return uo_fail(-ERANGE, "a queue holds 1 to %u messages, not %zu",
			       UO_QUEUE_MAX_CAPACITY, capacity);
	if (max_size > UO_QUEUE_MAX_SIZE)
		return uo_fail(-ERANGE, "a queue's messages have at most %u bytes, not %zu",
			       UO_QUEUE_MAX_SIZE, max_size);
	spec.length = init.length = (uint64_t)capacity * slot_stride(refs, max_size);
	do {
		*ref = name ? uo_lookup(heap, name) : UO_NULL;
		if (*ref)
			return 0;
		result = register_layout(heap, refs ? refs_for(capacity) : 0);
		if (result < 0)
			return result;
		spec.layout = result;
		if (!name) {
			*ref = uo_alloc(heap, &spec);
			return *ref ? 0 : -errno;
		}
		result = uo_create(heap, name, &spec, ref);
	} while (result == -EEXIST);
	return result;
}

static const char *describe(char *text, size_t size, bool refs, uint32_t max_size)
{
	snprintf(text, size, "messages of up to %u bytes", max_size);
	return refs ? "refs" : text;
}

static struct uo_queue *open_queue(struct uo_heap *heap, const char *name, bool refs,
				   size_t capacity, size_t max_size)
{
	char found[48], wanted[48];
	struct uo_queue *queue;
	uo_ref ref = UO_NULL;

	if (find_or_create(heap, name, refs, capacity, max_size, &ref) < 0)
		return NULL;
	queue = uo_queue_of(heap, ref);
	if (!name) {
		if (!queue)
			uo_free(heap, ref);
		return queue;
	}
	if (!queue ||
	    (!!queue->refs == refs && queue->capacity == capacity && queue->max_size == max_size))
		return queue;
	uo_fail(-EEXIST, "the queue '%s' holds %u %s, not %zu %s", name, queue->capacity,
		describe(found, sizeof(found), queue->refs, queue->max_size), capacity,
		describe(wanted, sizeof(wanted), refs, max_size));
	free(queue);
	return NULL;
}

struct uo_queue *uo_queue_open(struct uo_heap *heap, const char *name, size_t capacity,
			       size_t max_size)
{
	return open_queue(heap, name, false, capacity, max_size);
}

struct uo_queue *uo_queue_open_refs(struct uo_heap *heap, const char *name, size_t capacity)
{
	return open_queue(heap, name, true, capacity, sizeof(uo_ref));
}
