// SPDX-License-Identifier: GPL-2.0-only
/* In place of kmod/memory.c. */
#include <stdlib.h>
#include <sys/mman.h>

#include "rig.h"

int uo_control_grow(struct uo_memory *memory, u32 offset, u32 size)
{
	u32 page;

	for (page = offset / PAGE_SIZE; page * PAGE_SIZE < offset + size; page++) {
		if (memory->grown[page])
			continue;
		memory->grown[page] = true;
		WRITE_ONCE(memory->control_bytes, memory->control_bytes + PAGE_SIZE);
	}
	return 0;
}

int uo_memory_commit(struct uo_memory *memory, u64 offset, u64 size)
{
	u64 start = offset & ~(UO_CHUNK_SIZE - 1ULL);

	return madvise(memory->objects + start, offset + size - start, MADV_POPULATE_WRITE) ?
		       -ENOMEM :
		       0;
}

int uo_memory_grant(struct uo_memory *memory, u64 offset, u64 size)
{
	return uo_memory_commit(memory, offset, size);
}

void uo_memory_revoke(struct uo_memory *memory, u64 offset, u64 size)
{
	uo_memory_discard(memory, offset, size);
}

void uo_memory_discard(struct uo_memory *memory, u64 offset, u64 size)
{
	if (madvise(memory->objects + offset, size, MADV_REMOVE))
		abort();
}

void *uo_memory_copy_in(struct uo_memory *memory, u64 address, size_t size)
{
	void *copy;

	if (!size)
		return NULL;
	if (size > UO_MAX_SIZE || !address)
		return ERR_PTR(size > UO_MAX_SIZE ? -E2BIG : -EFAULT);
	copy = malloc(size);
	return copy ? memcpy(copy, u64_to_user_ptr(address), size) : ERR_PTR(-ENOMEM);
}

void uo_memory_drop_copy(struct uo_memory *memory, void *copy, size_t size)
{
	free(copy);
}

/* The module must never touch space that it has not granted. */
void *uo_window_move(struct uo_window *window, u64 offset)
{
	const struct uo_header *header = (void *)window->memory->control;

	if (offset >> UO_CHUNK_SHIFT >= READ_ONCE(header->nr_chunks))
		abort();
	return window->memory->objects + offset;
}

void uo_window_close(struct uo_window *window)
{
}

/* A process cannot restart another's sections, so the rig lacks this one guarantee. */
void uo_rseq_fence(void)
{
}
