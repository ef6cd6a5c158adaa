/* Reading and writing through a descriptor. These calls are passed on as they are, and counted. */
#include <aio.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "copies.h"
#include "failures.h"
#include "full_disk.h"
#include "locks.h"
#include "recorder.h"
#include "rewrites.h"
#include "rwlock.h"
#include "shared_storage.h"

static size_t total_size(const struct iovec *parts, int count)
{
    size_t size = 0;
    for (int n = 0; parts && n < count && n < IOV_MAX; n++) size += parts[n].iov_len;
    return size;
}

static inline size_t expected(enum call_kind kind, int fd, size_t size)
{
    if (kind == CALL_WRITE && size >= LARGE_WRITE) expect_write(fd, size);
    return size;
}

#define TRANSFER(name, kind, parameters, offset, size, arguments)                                                  \
    WRAP(ssize_t, name, parameters)                                                                                \
    {                                                                                                              \
        struct descriptor *recorded = recorded_descriptor(fd);                                                     \
        int64_t started = recorded ? wall_clock() : 0;                                                             \
        struct seat *seat = begin_read(fd, offset, entry_of(fd) == NO_ENTRY ? 0 : size);                           \
        int64_t requested = kind == CALL_READ ? begin_request_on(fd) : 0;                                          \
        ssize_t count = THEN_UNLOCK(seat, OR_FROM_SOURCE(fd, offset, size, WITH_SPACE(fd, NEXT(name) arguments))); \
        count_read(fd, count, requested);                                                                          \
        if (kind == CALL_WRITE) write_through(fd, offset, count);                                                  \
        if (recorded) record_transfer(recorded, kind, offset, count, started);                                     \
        follow_rewrites(); /* it may have waited for the writer */                                                 \
        return count;                                                                                              \
    }
#define PLAIN(name, kind) \
    TRANSFER(name, kind, (int fd, void *data, size_t size), AT_POSITION, size, (fd, data, expected(kind, fd, size)))
#define PLACED(name, kind) \
    TRANSFER(name, kind, (int fd, void *data, size_t size, off_t at), at, size, (fd, data, expected(kind, fd, size), at))
#define VECTOR(name, kind) \
    TRANSFER(name, kind, (int fd, const struct iovec *parts, int n), AT_POSITION, total_size(parts, n), (fd, parts, n))
#define PLACED_VECTOR(name, kind) \
    TRANSFER(name, kind, (int fd, const struct iovec *parts, int n, off_t at), at, total_size(parts, n), (fd, parts, n, at))
#define FLAGGED_VECTOR(name, kind)                                                                                  \
    TRANSFER(name, kind, (int fd, const struct iovec *parts, int n, off_t at, int flags), at, total_size(parts, n), \
             (fd, parts, n, at, flags))
#define CHECKED_PLACED(name) \
    TRANSFER(name, CALL_READ, (int fd, void *data, size_t size, off_t at, size_t room), at, size, (fd, data, size, at, room))

PLAIN(read, CALL_READ)
PLACED(pread, CALL_READ)
PLACED(pread64, CALL_READ)
VECTOR(readv, CALL_READ)
PLACED_VECTOR(preadv, CALL_READ)
PLACED_VECTOR(preadv64, CALL_READ)
FLAGGED_VECTOR(preadv2, CALL_READ)
FLAGGED_VECTOR(preadv64v2, CALL_READ)
TRANSFER(__read_chk, CALL_READ, (int fd, void *data, size_t size, size_t room), AT_POSITION, size, (fd, data, size, room))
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

/* Where a transfer began that has moved `*offset` on by `count`. */
static int64_t place(const off_t *offset, ssize_t count) { return offset ? *offset - count : AT_POSITION; }

static void record_end(struct descriptor *recorded, enum call_kind kind, const off_t *after, ssize_t count,
                       int64_t started)
{
    if (recorded && count >= 0) record_transfer(recorded, kind, place(after, count), count, started);
}

#define BETWEEN(name, parameters, from_offset, to_offset, call)                                                                       \
    WRAP(ssize_t, name, parameters)                                                                                                   \
    {                                                                                                                                 \
        struct descriptor *reader = recorded_descriptor(from), *writer = recorded_descriptor(to);                                     \
        int64_t started = start_timing();                                                                                             \
        int64_t requested = begin_request_on(from);                                                                                   \
        ssize_t count = THEN_UNLOCK(begin_read(from, place(from_offset, 0), size), OR_FROM_SOURCE(from, 0, 0, WITH_SPACE(to, call))); \
        count_read(from, count, requested);                                                                                           \
        write_through(to, place(to_offset, count), count);                                                                            \
        record_end(reader, CALL_READ, from_offset, count, started);                                                                   \
        record_end(writer, CALL_WRITE, to_offset, count, started);                                                                    \
        return count;                                                                                                                 \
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

#define SEEK(name)                                                                                                    \
    WRAP(off_t, name, (int fd, off_t offset, int whence))                                                             \
    {                                                                                                                 \
        struct descriptor *recorded = recorded_descriptor(fd);                                                        \
        int64_t started = recorded ? wall_clock() : 0;                                                                \
        off_t position = THEN_UNLOCK(begin_read(fd, 0, 0), OR_FROM_SOURCE(fd, 0, 0, NEXT(name)(fd, offset, whence))); \
        if (recorded && position >= 0) {                                                                              \
            recorded->offset = position;                                                                              \
            record_metadata(recorded->record, CALL_SEEK, started);                                                    \
        }                                                                                                             \
        return position;                                                                                              \
    }

SEEK(lseek)
SEEK(lseek64)

static void note_mapping(int fd)
{
    share_lock(fd);
    leave_copy_if_failed(fd);
    uint32_t id = entry_of(fd);
    if (id != NO_ENTRY) index_entry(&job, id)->status |= MAPPED;
}

/* Allocators map memory while they start, when dlsym must not be called: it may allocate. */
#define MMAP(name)                                                                                                  \
    WRAP(void *, name, (void *address, size_t size, int protection, int flags, int fd, off_t offset))               \
    {                                                                                                               \
        if (flags & MAP_ANONYMOUS && !next_##name.function)                                                         \
            return (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);                         \
        if (flags & MAP_ANONYMOUS) return NEXT(name)(address, size, protection, flags, fd, offset);                 \
        struct descriptor *recorded = recorded_descriptor(fd);                                                      \
        int64_t started = recorded ? wall_clock() : 0;                                                              \
        note_mapping(fd);                                                                                           \
        struct seat *seat = begin_read(fd, offset, protection & PROT_WRITE ? size : 0);                             \
        void *mapping = THEN_UNLOCK(seat, NEXT(name)(address, size, protection, flags, fd, offset));                \
        if (entry_of(fd) != NO_ENTRY && index_entry(&job, entry_of(fd))->status & WRITTEN) follow_rewrites_again(); \
        if (recorded && mapping != MAP_FAILED)                                                                      \
            record_mapping(recorded->record, offset, size, protection & PROT_WRITE && flags & MAP_SHARED, started); \
        return mapping;                                                                                             \
    }

MMAP(mmap)
MMAP(mmap64)

WRAP(int, munmap, (void *address, size_t size))
{
    return THEN_UNLOCK(read_lock(),
                         next_munmap.function ? NEXT(munmap)(address, size) : syscall(SYS_munmap, address, size));
}

#define SYNC(name)                                               \
    WRAP(int, name, (int fd))                                    \
    {                                                            \
        struct file_record *record = record_of_known(fd);        \
        int64_t started = record ? wall_clock() : 0;             \
        int result = NEXT(name)(fd);                             \
        sync_writing(fd);                                        \
        if (record) record_metadata(record, CALL_SYNC, started); \
        return result;                                           \
    }

SYNC(fsync)
SYNC(fdatasync)

#define RESIZE(name, parameters, offset, size, arguments) \
    WRAP(int, name, parameters)                           \
    {                                                     \
        int result = NEXT(name) arguments;                \
        if (!result) write_through(fd, offset, size);     \
        return result;                                    \
    }

RESIZE(ftruncate, (int fd, off_t size), 0, 0, (fd, size))
RESIZE(ftruncate64, (int fd, off_t size), 0, 0, (fd, size))

/* glibc does these in threads of its own, out of sight. So they are prepared and counted as they are queued. */
static void queue(const struct aiocb *request, enum call_kind kind)
{
    int fd = request->aio_fildes;
    struct stat status;
    leave_copy_if_failed(fd);
    read_unlock(begin_read(fd, request->aio_offset, request->aio_nbytes));
    struct descriptor *recorded = recorded_descriptor(fd);
    if (!recorded || !stat_descriptor(fd, &status)) return;
    int64_t left = status.st_size > request->aio_offset ? status.st_size - request->aio_offset : 0;
    int64_t count = kind == CALL_READ && (size_t)left < request->aio_nbytes ? left : (int64_t)request->aio_nbytes;
    record_transfer(recorded, kind, request->aio_offset, count, wall_clock());
}

#define QUEUE(name, kind)                     \
    WRAP(int, name, (struct aiocb * request)) \
    {                                         \
        queue(request, kind);                 \
        return NEXT(name)(request);           \
    }
#define QUEUE_LIST(name)                                                                              \
    WRAP(int, name, (int mode, struct aiocb *const *requests, int count, void *event))                \
    {                                                                                                 \
        for (int n = 0; n < count; n++)                                                               \
            if (requests[n] && requests[n]->aio_lio_opcode != LIO_NOP)                                \
                queue(requests[n], requests[n]->aio_lio_opcode == LIO_READ ? CALL_READ : CALL_WRITE); \
        return NEXT(name)(mode, requests, count, event);                                              \
    }

QUEUE(aio_read, CALL_READ)
QUEUE(aio_read64, CALL_READ)
QUEUE(aio_write, CALL_WRITE)
QUEUE(aio_write64, CALL_WRITE)
QUEUE_LIST(lio_listio)
QUEUE_LIST(lio_listio64)
