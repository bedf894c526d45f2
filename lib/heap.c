// SPDX-License-Identifier: MIT
/* Opening and closing heaps, and becoming a client of one. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "internal.h"

/* The identity's page, of any page size, and then the ids of declarations. */
#define IDENTITY_SIZE UO_CHUNK_SIZE
#define PRIVATE_SIZE (IDENTITY_SIZE + MAX_DECLS * sizeof(uint32_t))

static pthread_mutex_t process_lock = PTHREAD_MUTEX_INITIALIZER;

void uo_process_lock(void)
{
	pthread_mutex_lock(&process_lock);
}

void uo_process_unlock(void)
{
	pthread_mutex_unlock(&process_lock);
}

static void __attribute__((constructor)) guard_forks(void)
{
	pthread_atfork(uo_process_lock, uo_process_unlock, uo_process_unlock);
}

static int check_version(int fd, struct uo_version *version)
{
	int error = uo_device_call(fd, UO_IOC_VERSION, version);

	if (error == -EBADF)
		return uo_fail(error, "descriptor %d is not open", fd);
	if (error)
		return uo_fail(-EPROTO, "what should be " UO_DEVICE " is not the module's device");
	if (version->abi != UO_ABI)
		return uo_fail(-EPROTO,
			       "the loaded module (%.*s) has ABI %u and the library (" UO_VERSION
			       ") has ABI %u: install matching versions, then reload the module",
			       (int)sizeof(version->release), version->release, version->abi,
			       UO_ABI);
	return 0;
}

static int open_device(int mode, struct uo_version *version)
{
	int error, fd = uo_device_open(mode);

	if (fd == -ENOENT || fd == -ENODEV || fd == -ENXIO)
		return uo_fail(-ENODEV,
			       UO_DEVICE " is missing: load the module with 'modprobe "
					 "unsafeobj', or pass the device into this container");
	if (fd == -EACCES || fd == -EPERM)
		return uo_fail(
			fd, "permission to open " UO_DEVICE " is refused: join the group "
			    "'unsafeobj' and log in again, or allow the device in this container");
	if (fd == -EMEDIUMTYPE)
		return uo_fail(fd, UO_DEVICE
			       " must be a node on devtmpfs or tmpfs: bind-mount the host's");
	if (fd < 0)
		return uo_fail(fd, "cannot open " UO_DEVICE ": %s", uo_meaning(fd));
	error = check_version(fd, version);
	if (!error)
		return fd;
	uo_device_close(fd);
	return error;
}

/* One call on a descriptor that is attached to nothing. */
static int call_once(int mode, unsigned int command, const void *arg, bool *opened)
{
	struct uo_version version;
	int ret, fd = open_device(mode, &version);

	*opened = fd >= 0;
	if (fd < 0)
		return fd;
	ret = uo_device_call(fd, command, arg);
	uo_device_close(fd);
	return ret;
}

int uo_module_version(struct uo_version *version)
{
	int fd = open_device(O_RDONLY, version);

	if (fd < 0)
		return fd;
	uo_device_close(fd);
	return 0;
}

static int join(struct uo_handle *handle)
{
	struct uo_join_args args = { .objects = (uintptr_t)handle->heap.objects_ };
	void *anchor;
	int error = uo_device_map(handle->fd, UO_MAP_ANCHOR, getpagesize(), PROT_NONE, &anchor);

	if (error)
		return error;
	args.anchor = (uintptr_t)anchor;
	error = uo_device_call(handle->fd, UO_IOC_JOIN, &args);
	if (error) {
		uo_device_unmap(anchor, getpagesize());
		return error;
	}
	handle->identity->anchor = anchor;
	uo_put_ordered(&handle->identity->token, args.token);
	return 0;
}

uo_token uo_join_(struct uo_heap *heap)
{
	struct uo_handle *handle = handle_of(heap);
	int error = -EACCES;

	if (heap->writable_) {
		uo_process_lock();
		error = handle->identity->token ? 0 : join(handle);
		uo_process_unlock();
	}
	return checked(error) ? 0 : handle->identity->token;
}

static int map(struct uo_handle *handle, const struct uo_heap_info *info)
{
	struct uo_heap *heap = &handle->heap;
	void *private, *header = NULL, *objects = NULL;
	int error;

	if (info->max_size > SIZE_MAX / 2)
		return -ENOMEM;
	private = mmap(NULL, PRIVATE_SIZE, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (private == MAP_FAILED)
		return -errno;
	handle->identity = private;
	if (madvise(private, IDENTITY_SIZE, MADV_WIPEONFORK))
		return -errno;

	handle->max_size = info->max_size;
	heap->writable_ = !(info->flags & UO_RDONLY);
	heap->self_ = &handle->identity->token;
	heap->layouts_ = (uint32_t *)((char *)private + IDENTITY_SIZE);
	error = uo_device_map(handle->fd, UO_MAP_CONTROL, UO_CONTROL_SIZE, PROT_READ, &header) ?:
			uo_device_map(handle->fd, UO_MAP_OBJECTS, handle->max_size,
				      PROT_READ | (heap->writable_ ? PROT_WRITE : 0), &objects);
	heap->header_ = header;
	heap->objects_ = objects;
	return error;
}

/* Takes over @fd, which is attached. */
static struct uo_heap *adopt(int fd)
{
	struct uo_handle *handle = calloc(1, sizeof(*handle));
	struct uo_heap_info info = { 0 };
	int error;

	if (!handle) {
		uo_device_close(fd);
		uo_fail(-ENOMEM, NULL);
		return NULL;
	}
	handle->fd = fd;
	error = uo_device_call(fd, UO_IOC_STAT, &info) ?: map(handle, &info);
	if (!error && handle->heap.writable_)
		error = join(handle);
	if (!error)
		return &handle->heap;

	uo_close(&handle->heap);
	uo_fail(error, "cannot map the heap: %s",
		error == -ENOMEM   ? "out of address space or memory" :
		error == -ENOTCONN ? "the descriptor is not attached to one" :
				     uo_meaning(error));
	return NULL;
}

static int copy_name(char *to, const char *name)
{
	size_t length = name ? strlen(name) : 0;

	if (!length)
		return uo_fail(-EINVAL, "a heap's name cannot be empty");
	if (length >= UO_HEAP_NAME_SIZE)
		return uo_fail(-ENAMETOOLONG, "a heap's name has at most %d bytes",
			       UO_HEAP_NAME_SIZE - 1);
	memcpy(to, name, length + 1);
	return 0;
}

static int heap_refused(const char *name, int error)
{
	switch (-error) {
	case ENOENT:
		return uo_fail(error, "there is no heap '%s'", name);
	case EEXIST:
		return uo_fail(error, "heap '%s' exists already", name);
	case EACCES:
		return uo_fail(error, "the mode of heap '%s' does not allow this access", name);
	case EPERM:
		return uo_fail(error,
			       "heap '%s': only its owner may keep or remove a heap, and its group "
			       "must be one of the owner's",
			       name);
	case ERANGE:
		return uo_fail(error, "a heap's size is from %llu KiB to just under %llu GiB",
			       UO_MIN_HEAP_SIZE >> 10, (UO_MAX_HEAP_SIZE >> 30) + 1);
	case EINVAL:
		return uo_fail(error, "heap '%s': the flags, the mode or the group make no sense",
			       name);
	default:
		return uo_fail(error, "heap '%s': %s", name, uo_meaning(error));
	}
}

struct uo_heap *uo_open_with(const char *name, unsigned int flags,
			     const struct uo_heap_options *options)
{
	struct uo_attach_args args = { .mode = 0600, .gid = UO_OWN_GROUP, .flags = flags };
	struct uo_version version;
	int fd, error;

	if (options && (options->reserved[0] || options->reserved[1])) {
		uo_fail(-EINVAL, "the options' reserved members must be zero");
		return NULL;
	}
	if (options) {
		args.max_size = options->max_size;
		args.mode = options->mode ?: args.mode;
		args.gid = options->gid ?: args.gid;
	}
	if (name && copy_name(args.name, name))
		return NULL;
	fd = open_device(name && flags == UO_RDONLY ? O_RDONLY : O_RDWR, &version);
	if (fd < 0)
		return NULL;
	error = uo_device_call(fd, UO_IOC_ATTACH, &args);
	if (!error)
		return adopt(fd);
	uo_device_close(fd);
	heap_refused(args.name, error);
	return NULL;
}

struct uo_heap *uo_open(const char *name, unsigned int flags)
{
	return uo_open_with(name, flags, NULL);
}

struct uo_heap *uo_open_fd(int fd)
{
	struct uo_version version;

	if (check_version(fd, &version))
		return NULL;
	fd = checked(uo_device_dup(fd));
	return fd < 0 ? NULL : adopt(fd);
}

int uo_fd(const struct uo_heap *heap)
{
	return handle_of(heap)->fd;
}

void uo_close(struct uo_heap *heap)
{
	struct uo_handle *handle = handle_of(heap);

	if (!heap)
		return;
	uo_lease_forget(heap);
	/* Once the anchor goes, the module may give this client's chunks to another. */
	uo_device_unmap(heap->objects_, handle->max_size);
	uo_device_unmap(heap->header_, UO_CONTROL_SIZE);
	if (handle->identity) {
		uo_device_unmap(handle->identity->anchor, getpagesize());
		munmap(handle->identity, PRIVATE_SIZE);
	}
	uo_device_close(handle->fd);
	free(handle);
}

int uo_remove(const char *name)
{
	struct uo_remove_args args = { 0 };
	bool opened = false;
	int error = copy_name(args.name, name) ?: call_once(O_RDWR, UO_IOC_REMOVE, &args, &opened);

	return error && opened ? heap_refused(name, error) : error;
}

int uo_next_heap(struct uo_heap_info *info)
{
	bool opened;
	int ret = call_once(O_RDONLY, UO_IOC_NEXT_HEAP, info, &opened);

	return opened ? checked(ret) : ret;
}

int uo_stat(const struct uo_heap *heap, struct uo_heap_info *info)
{
	return checked(call(heap, UO_IOC_STAT, info));
}

int64_t uo_trim(struct uo_heap *heap)
{
	int chunks;

	uo_lease_return_mine(heap);
	chunks = checked(call(heap, UO_IOC_TRIM, NULL));
	return chunks < 0 ? chunks : (int64_t)chunks << UO_CHUNK_SHIFT;
}
