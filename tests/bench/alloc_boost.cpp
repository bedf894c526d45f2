// SPDX-License-Identifier: GPL-2.0-only
#include <boost/interprocess/managed_shared_memory.hpp>
#include <string>
#include <unistd.h>

#include "alloc.h"

namespace ipc = boost::interprocess;
using segment = ipc::managed_shared_memory;

static char names[NAMES][NAME_SIZE];

static segment make_segment()
{
	const std::string name = "unsafeobj-bench-" + std::to_string(getpid());
	segment memory(ipc::create_only, name.c_str(), 64 << 20);

	ipc::shared_memory_object::remove(name.c_str());
	return memory;
}

static void alloc_free(void *state, unsigned int id, uint64_t count)
{
	auto *memory = static_cast<segment *>(state);
	block *held[HELD];

	for (uint64_t done = 0; done < (count ? count : HELD); done += HELD) {
		for (uint64_t i = 0; i < HELD; i++) {
			held[i] = static_cast<block *>(memory->allocate(sizeof(block)));
			held[i]->words[0] = i;
		}
		for (uint64_t i = 0; i < HELD; i++) {
			MUST(held[i]->words[0] == i);
			memory->deallocate(held[i]);
		}
	}
}

double boost_alloc_free(const struct row *row)
{
	segment memory = make_segment();

	return race(row, alloc_free, &memory);
}

static void find_name(void *state, unsigned int id, uint64_t count)
{
	auto *memory = static_cast<segment *>(state);
	unsigned int index = id;

	for (count = count ? count : NAMES; count; count--, index = next_name(index))
		MUST(memory->find<block>(names[index]).first->words[0] == index);
}

double boost_find_name(const struct row *row)
{
	segment memory = make_segment();

	make_names(names);
	for (int i = 0; i < NAMES; i++)
		memory.construct<block>(names[i])()->words[0] = i;
	return race(row, find_name, &memory);
}
