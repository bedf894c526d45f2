// SPDX-License-Identifier: GPL-2.0-only
/* In place of lib/device.c, and of the module's files and mappings. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "../../lib/device.h"
#include "rig.h"

#define NR_HEAPS 8
#define MOST_BYTES (4ULL << 30)
#define FIRST_FD 100000 /* no real descriptor has such a number */
#define NR_FILES 2048

static struct {
	pthread_mutex_t lock; /* covers each heap's name, refs and kept, and the files below */
	u64 last_id;
	struct rig_heap heaps[NR_HEAPS];
} * kernel;
static char *arena;

/* A forked child inherits these, but only their opener's close counts. */
static struct file {
	pid_t opener; /* 0 while the entry is free */
	const struct uo_access *access;
	pid_t client; /* the process whose anchor this is, or 0 */
	u64 token;
} files[NR_FILES];

static void *map_shared(size_t size)
{
	void *p = mmap(NULL, size, PROT_READ | PROT_WRITE,
		       MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (p == MAP_FAILED)
		abort();
	return p;
}

static void __attribute__((constructor(101))) boot(void)
{
	kernel = map_shared(sizeof(*kernel));
	arena = map_shared(NR_HEAPS * (UO_CONTROL_SIZE + MOST_BYTES));
	rig_lock_init(&kernel->lock);
}

static void __attribute__((destructor)) bury_mine(void)
{
	int i;

	for (i = 0; i < NR_FILES; i++)
		if (files[i].client)
			uo_device_unmap(&files[i], 0);
}

static struct file *file_of(int fd)
{
	return fd >= FIRST_FD && fd < FIRST_FD + NR_FILES && files[fd - FIRST_FD].opener ?
		       &files[fd - FIRST_FD] :
		       NULL;
}

static int open_file(const struct uo_access *access)
{
	int i = 0;

	pthread_mutex_lock(&kernel->lock);
	while (i < NR_FILES && files[i].opener)
		i++;
	if (i < NR_FILES) {
		files[i] = (struct file){ .opener = getpid(), .access = access };
		if (access)
			rig_heap_of(access->region)->refs++;
	}
	pthread_mutex_unlock(&kernel->lock);
	return i < NR_FILES ? FIRST_FD + i : -EMFILE;
}

int uo_device_open(int mode)
{
	return open_file(NULL);
}

int uo_device_dup(int fd)
{
	return file_of(fd) ? open_file(file_of(fd)->access) : -EBADF;
}

static void put_heap(struct rig_heap *heap)
{
	struct uo_memory *memory = &heap->region.memory;

	if (--heap->refs)
		return;
	heap->args.name[0] = '\0';
	if (madvise(memory->control, UO_CONTROL_SIZE + MOST_BYTES, MADV_REMOVE))
		abort();
}

void uo_device_close(int fd)
{
	struct file *file = file_of(fd);

	pthread_mutex_lock(&kernel->lock);
	if (file->access && file->opener == getpid())
		put_heap(rig_heap_of(file->access->region));
	*file = (struct file){ 0 };
	pthread_mutex_unlock(&kernel->lock);
}

static struct rig_heap *find_heap(const char *name)
{
	int i;

	for (i = 0; i < NR_HEAPS && name[0]; i++)
		if (!strcmp(kernel->heaps[i].args.name, name))
			return &kernel->heaps[i];
	return NULL;
}

static int create_heap(const struct uo_attach_args *args, struct rig_heap **result)
{
	u64 max_size = round_up(args->max_size ?: UO_DEFAULT_HEAP_SIZE, UO_CHUNK_SIZE);
	struct rig_heap *heap = kernel->heaps;
	struct uo_memory *memory;

	if (max_size < UO_MIN_HEAP_SIZE || max_size > MOST_BYTES)
		return -ERANGE;
	while (heap->refs)
		if (++heap == kernel->heaps + NR_HEAPS)
			return -EDQUOT;
	memset(heap, 0, sizeof(*heap));
	memory = &heap->region.memory;
	memory->control = arena + (heap - kernel->heaps) * (UO_CONTROL_SIZE + MOST_BYTES);
	memory->grown = heap->grown;
	memory->objects = memory->control + UO_CONTROL_SIZE;
	heap->region.id = ++kernel->last_id;
	heap->access[false] = (struct uo_access){ &heap->region, false };
	heap->access[true] = (struct uo_access){ &heap->region, true };
	heap->args = *args;
	rig_lock_init(&heap->reap_lock);
	rig_lock_init(&heap->sleep_lock);
	*result = heap;
	return uo_region_init(&heap->region, max_size, get_nprocs_conf());
}

static int attach(struct file *file, const struct uo_attach_args *args)
{
	struct rig_heap *heap = find_heap(args->name);
	int err = 0;

	if (heap && (args->flags & UO_EXCL))
		return -EEXIST;
	if (!heap)
		err = args->name[0] && !(args->flags & UO_CREATE) ? -ENOENT :
								    create_heap(args, &heap);
	if (err)
		return err;
	heap->refs += 1 + ((args->flags & UO_KEEP) && !heap->kept);
	heap->kept |= args->flags & UO_KEEP;
	file->access = &heap->access[!(args->flags & UO_RDONLY)];
	return 0;
}

static int remove_heap(const struct uo_remove_args *args)
{
	struct rig_heap *heap = find_heap(args->name);

	if (!heap)
		return -ENOENT;
	heap->args.name[0] = '\0';
	if (heap->kept)
		put_heap(heap);
	heap->kept = false;
	return 0;
}

static int stat_heap(const struct uo_access *access, struct uo_heap_info *info)
{
	const struct rig_heap *heap = rig_heap_of(access->region);

	*info = (struct uo_heap_info){
		.mode = heap->args.mode,
		.flags = (heap->kept ? UO_KEEP : 0) | (access->writable ? 0 : UO_RDONLY),
	};
	memcpy(info->name, heap->args.name, sizeof(info->name));
	uo_region_stat(access->region, info);
	return 0;
}

int uo_device_call(int fd, unsigned int command, const void *argument)
{
	struct file *file = file_of(fd);
	void *arg = (void *)argument;
	int ret;

	if (!file)
		return -EBADF;
	switch (command) {
	case UO_IOC_VERSION:
		*(struct uo_version *)arg = (struct uo_version){ UO_ABI, 0, UO_VERSION };
		return 0;
	case UO_IOC_JOIN:
		((struct uo_join_args *)arg)->token = file->token;
		return 0;
	case UO_IOC_ATTACH:
	case UO_IOC_REMOVE:
	case UO_IOC_STAT:
		pthread_mutex_lock(&kernel->lock);
		ret = command == UO_IOC_ATTACH ? attach(file, arg) :
		      command == UO_IOC_REMOVE ? remove_heap(arg) :
						 stat_heap(file->access, arg);
		pthread_mutex_unlock(&kernel->lock);
		return ret;
	default:
		return file->access ? (int)uo_region_call(file->access, command, arg) : -ENOTCONN;
	}
}

int uo_device_map(int fd, uint64_t offset, size_t size, int protection, void **address)
{
	static const char comm[16] = "rig";
	struct file *file = file_of(fd);
	struct uo_region *region = file->access->region;
	int slot;

	if (offset != UO_MAP_ANCHOR) {
		*address =
			offset == UO_MAP_CONTROL ? region->memory.control : region->memory.objects;
		return 0;
	}
	mutex_lock(&region->lock);
	slot = uo_client_reserve(region);
	if (slot > 0) {
		file->client = getpid();
		file->token = uo_client_publish(region, slot, file->client, comm);
		*address = file;
	}
	mutex_unlock(&region->lock);
	return min(slot, 0);
}

/* Only an anchor, which is its file's address here, needs unmapping. */
void uo_device_unmap(const void *address, size_t size)
{
	struct file *file = (struct file *)address;
	struct rig_heap *heap;

	if ((uintptr_t)address - (uintptr_t)files >= sizeof(files) || file->client != getpid())
		return;
	heap = rig_heap_of(file->access->region);
	file->client = 0;
	uo_client_die(&heap->region, file->token & UO_TOKEN_SLOT);
	rig_wake_all(heap);
	pthread_mutex_lock(&heap->reap_lock);
	uo_client_reap(&heap->region);
	pthread_mutex_unlock(&heap->reap_lock);
}

bool uo_anchor_is_mine(struct uo_region *region, u32 slot)
{
	return uo_client_entry(region, slot)->pid == (u32)getpid();
}
