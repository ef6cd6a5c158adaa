/* Calls on a descriptor that move no data: closing, duplicating, and asking for extended attributes or the file system. */
#include <stdarg.h>
#include <stdio.h>
#include <stdio_ext.h>

#include "copies.h"
#include "direct.h"
#include "locks.h"
#include "recorder.h"
#include "rewrites.h"
#include "rwlock.h"

/* The descriptor is forgotten first: once it is closed, another thread may get its number. */
#define CLOSE(fd, call)                                           \
    ({                                                            \
        struct file_record *record = record_of_known(fd);         \
        int64_t started = record ? start_timing() : 0;            \
        finish_writing(fd);                                       \
        struct seat *seat = read_lock();                          \
        forget_descriptor(fd);                                    \
        int closed = call;                                        \
        read_unlock(seat);                                        \
        if (record) record_metadata(record, CALL_CLOSE, started); \
        closed;                                                   \
    })

WRAP(int, close, (int fd)) { return CLOSE(fd, NEXT(close)(fd)); }

WRAP(int, fclose, (FILE * stream))
{
    int fd = stream_descriptor(stream);
    struct descriptor *known = known_descriptor(fd);
    record_stream_gap(stream);
    int error = known && (known->writes_source || known->output) && __fpending(stream) && fflush(stream) ? errno : 0;
    int result = CLOSE(fd, NEXT(fclose)(stream));
    if (error) errno = error;
    return error ? EOF : result;
}

static void forget_range(unsigned first, unsigned last)
{
    for (unsigned fd = first; fd <= last && fd < (unsigned)descriptor_limit; fd++) {
        finish_writing(fd);
        forget_descriptor(fd);
    }
}

WRAP(int, close_range, (unsigned first, unsigned last, int flags))
{
    struct seat *seat = read_lock();
    if (!flags) forget_range(first, last);
    return THEN_UNLOCK(seat, NEXT(close_range)(first, last, flags));
}

static void close_from(int fd, void *first)
{
    if (fd >= *(int *)first) KERNEL(close, fd);
}

WRAP(void, closefrom, (int first))
{
    struct seat *seat = read_lock();
    forget_range(first < 0 ? 0 : first, UINT_MAX);
    if (HAS_NEXT(closefrom)) NEXT(closefrom)(first);
    else each_descriptor(close_from, &first); /* a program that has found this name will not do it by itself */
    read_unlock(seat);
}

#define DUPLICATE(fd, replaced, call)    \
    ({                                   \
        share_lock(fd);                  \
        finish_writing(replaced);        \
        struct seat *seat = read_lock(); \
        int duplicate = call;            \
        note_duplicate(fd, duplicate);   \
        read_unlock(seat);               \
        duplicate;                       \
    })

WRAP(int, dup, (int fd)) { return DUPLICATE(fd, -1, NEXT(dup)(fd)); }
WRAP(int, dup2, (int fd, int number)) { return DUPLICATE(fd, number, NEXT(dup2)(fd, number)); }
WRAP(int, dup3, (int fd, int number, int flags)) { return DUPLICATE(fd, number, NEXT(dup3)(fd, number, flags)); }

#define FCNTL(name)                                                             \
    WRAP(int, name, (int fd, int command, ...))                                 \
    {                                                                           \
        va_list rest;                                                           \
        va_start(rest, command);                                                \
        void *argument = va_arg(rest, void *);                                  \
        va_end(rest);                                                           \
        int (*next)(int, int, ...) = NEXT(name);                                \
        if ((command == F_GETFL || command == F_SETFL) && seems_direct(fd))     \
            return control_flags(next, fd, command, (long)argument);            \
        if (command != F_DUPFD && command != F_DUPFD_CLOEXEC)                   \
            return control_lock(next, fd, command, argument);                   \
        return DUPLICATE(fd, -1, next(fd, command, argument));                  \
    }

FCNTL(fcntl)
FCNTL(fcntl64)

/* A source that is gone has no other users, so its copy serves as well. */
#define ON_SOURCE(type, name, parameters, on_copy, on_source)                   \
    WRAP(type, name, parameters)                                                \
    {                                                                           \
        char link[DESCRIPTOR_LINK_SIZE];                                        \
        uint32_t id = copy_on(fd);                                              \
        int source = id == NO_ENTRY ? -1 : open_source_of(fd, id, O_PATH);      \
        if (source < 0) return NEXT(name) on_copy;                              \
        descriptor_link(source, link);                                          \
        type result = on_source;                                                \
        KERNEL(close, source);                                                  \
        return result;                                                          \
    }
#define FILE_SYSTEM(name) ON_SOURCE(int, name, (int fd, void *answer), (fd, answer), NEXT(name)(source, answer))

ON_SOURCE(ssize_t, fgetxattr, (int fd, const char *key, void *value, size_t size), (fd, key, value, size),
          syscall(SYS_getxattr, link, key, value, size))
ON_SOURCE(ssize_t, flistxattr, (int fd, char *keys, size_t size), (fd, keys, size), syscall(SYS_listxattr, link, keys, size))

/* `tail -f` polls a network file system, and would wait in vain for inotify if it took the file for a local one. */
FILE_SYSTEM(fstatfs)
FILE_SYSTEM(fstatfs64)
FILE_SYSTEM(fstatvfs)
FILE_SYSTEM(fstatvfs64)
