/* Reading and writing through a descriptor. These calls are passed on as they are, and counted. */
#include <sys/mman.h>
#include <sys/uio.h>

#include "copies.h"
#include "recorder.h"
#include "rewrites.h"
#include "turns.h"

#define TRANSFER(name, kind, parameters, offset, arguments)                    \
    WRAP(ssize_t, name, parameters)                                            \
    {                                                                          \
        follow_rewrites();                                                     \
        struct descriptor *recorded = recorded_descriptor(fd);                 \
        int64_t started = recorded ? wall_clock() : 0;                         \
        ssize_t count = WHILE_UNMOVED(begin_use_of(fd), NEXT(name) arguments); \
        if (recorded) record_transfer(recorded, kind, offset, count, started); \
        follow_rewrites(); /* it may have waited for the writer */             \
        return count;                                                          \
    }
#define PLAIN(name, kind) TRANSFER(name, kind, (int fd, void *data, size_t size), AT_POSITION, (fd, data, size))
#define PLACED(name, kind) TRANSFER(name, kind, (int fd, void *data, size_t size, off_t at), at, (fd, data, size, at))
#define VECTOR(name, kind) TRANSFER(name, kind, (int fd, const struct iovec *parts, int n), AT_POSITION, (fd, parts, n))
#define PLACED_VECTOR(name, kind) \
    TRANSFER(name, kind, (int fd, const struct iovec *parts, int n, off_t at), at, (fd, parts, n, at))
#define FLAGGED_VECTOR(name, kind) \
    TRANSFER(name, kind, (int fd, const struct iovec *parts, int n, off_t at, int flags), at, (fd, parts, n, at, flags))
#define CHECKED_PLACED(name) \
    TRANSFER(name, CALL_READ, (int fd, void *data, size_t size, off_t at, size_t room), at, (fd, data, size, at, room))

PLAIN(read, CALL_READ)
PLACED(pread, CALL_READ)
PLACED(pread64, CALL_READ)
VECTOR(readv, CALL_READ)
PLACED_VECTOR(preadv, CALL_READ)
PLACED_VECTOR(preadv64, CALL_READ)
FLAGGED_VECTOR(preadv2, CALL_READ)
FLAGGED_VECTOR(preadv64v2, CALL_READ)
TRANSFER(__read_chk, CALL_READ, (int fd, void *data, size_t size, size_t room), AT_POSITION, (fd, data, size, room))
CHECKED_PLACED(__pread_chk)
CHECKED_PLACED(__pread64_chk)

PLAIN(write, CALL_WRITE)
PLACED(pwrite, CALL_WRITE)
PLACED(pwrite64, CALL_WRITE)
VECTOR(writev, CALL_WRITE)
PLACED_VECTOR(pwritev, CALL_WRITE)
PLACED_VECTOR(pwritev64, CALL_WRITE)
FLAGGED_VECTOR(pwritev2, CALL_WRITE)
FLAGGED_VECTOR(pwritev64v2, CALL_WRITE)

/* The kernel has already moved `*after` on. */
static void record_end(struct descriptor *recorded, enum call_kind kind, const off_t *after, ssize_t count,
                       int64_t started)
{
    if (recorded && count >= 0) record_transfer(recorded, kind, after ? *after - count : AT_POSITION, count, started);
}

#define BETWEEN(name, parameters, from_offset, to_offset, call)                                   \
    WRAP(ssize_t, name, parameters)                                                               \
    {                                                                                             \
        follow_rewrites();                                                                        \
        struct descriptor *reader = recorded_descriptor(from), *writer = recorded_descriptor(to); \
        int64_t started = start_timing();                                                         \
        ssize_t count = WHILE_UNMOVED(begin_use_of(from), call);                                  \
        record_end(reader, CALL_READ, from_offset, count, started);                               \
        record_end(writer, CALL_WRITE, to_offset, count, started);                                \
        return count;                                                                             \
    }

/* The kernel copies only within one file system, which the source may share with the target while its copy does not. */
static ssize_t copy_range(ssize_t (*next)(int, off_t *, int, off_t *, size_t, unsigned), int from, off_t *from_offset,
                          int to, off_t *to_offset, size_t size, unsigned flags)
{
    int errno_before = errno;
    ssize_t count = next(from, from_offset, to, to_offset, size, flags);
    struct stat status;
    uint32_t id = count < 0 && errno == EXDEV && stat_descriptor(from, &status) ? copy_behind(from, &status) : NO_ENTRY;
    if (id == NO_ENTRY || !stat_descriptor(to, &status) || status.st_dev != index_entry(&job, id)->source.device)
        return count;
    if (to_offset) leave_copy(from);
    errno = errno_before;
    return to_offset ? next(from, from_offset, to, to_offset, size, flags)
                     : syscall(SYS_sendfile, to, from, from_offset, size);
}

BETWEEN(sendfile, (int to, int from, off_t *at, size_t size), at, NULL, NEXT(sendfile)(to, from, at, size))
BETWEEN(sendfile64, (int to, int from, off_t *at, size_t size), at, NULL, NEXT(sendfile64)(to, from, at, size))
BETWEEN(splice, (int from, off_t *from_at, int to, off_t *to_at, size_t size, unsigned flags), from_at, to_at,
        NEXT(splice)(from, from_at, to, to_at, size, flags))
BETWEEN(copy_file_range, (int from, off_t *from_at, int to, off_t *to_at, size_t size, unsigned flags), from_at, to_at,
        copy_range(NEXT(copy_file_range), from, from_at, to, to_at, size, flags))

#define SEEK(name)                                                                        \
    WRAP(off_t, name, (int fd, off_t offset, int whence))                                 \
    {                                                                                     \
        follow_rewrites();                                                                \
        struct descriptor *recorded = recorded_descriptor(fd);                            \
        int64_t started = recorded ? wall_clock() : 0;                                    \
        off_t position = WHILE_UNMOVED(begin_use_of(fd), NEXT(name)(fd, offset, whence)); \
        if (recorded && position >= 0) {                                                  \
            recorded->offset = position;                                                  \
            record_metadata(recorded->record, CALL_SEEK, started);                        \
        }                                                                                 \
        return position;                                                                  \
    }

SEEK(lseek)
SEEK(lseek64)

/* Allocators map memory while they start, when dlsym must not be called: it may allocate. */
#define MMAP(name)                                                                                                  \
    WRAP(void *, name, (void *address, size_t size, int protection, int flags, int fd, off_t offset))               \
    {                                                                                                               \
        if (flags & MAP_ANONYMOUS && !next_##name.function)                                                         \
            return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);                         \
        if (flags & MAP_ANONYMOUS) return NEXT(name)(address, size, protection, flags, fd, offset);                 \
        follow_rewrites();                                                                                          \
        struct descriptor *recorded = recorded_descriptor(fd);                                                      \
        int64_t started = recorded ? wall_clock() : 0;                                                              \
        void *mapping = WHILE_UNMOVED(begin_use_of(fd), NEXT(name)(address, size, protection, flags, fd, offset));  \
        if (recorded && mapping != MAP_FAILED)                                                                      \
            record_mapping(recorded->record, offset, size, protection & PROT_WRITE && flags & MAP_SHARED, started); \
        return mapping;                                                                                             \
    }

MMAP(mmap)
MMAP(mmap64)

WRAP(int, munmap, (void *address, size_t size))
{
    return WHILE_UNMOVED(begin_use(),
                         next_munmap.function ? NEXT(munmap)(address, size) : syscall(SYS_munmap, address, size));
}

#define SYNC(name)                                               \
    WRAP(int, name, (int fd))                                    \
    {                                                            \
        struct file_record *record = record_of_known(fd);        \
        int64_t started = record ? wall_clock() : 0;             \
        int result = NEXT(name)(fd);                             \
        if (record) record_metadata(record, CALL_SYNC, started); \
        return result;                                           \
    }

SYNC(fsync)
SYNC(fdatasync)
