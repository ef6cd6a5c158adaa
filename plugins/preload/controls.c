/* Calls on a descriptor that move no data: closing, duplicating, locking and reading extended attributes. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/file.h>

#include "copies.h"
#include "recorder.h"
#include "rewrites.h"
#include "turns.h"

/* The descriptor is forgotten first: once it is closed, another thread may get its number. */
#define CLOSE(name, parameters, fd, before, arguments)            \
    WRAP(int, name, parameters)                                   \
    {                                                             \
        before;                                                   \
        int closing = fd;                                         \
        struct file_record *record = record_of_known(closing);    \
        int64_t started = record ? start_timing() : 0;            \
        struct seat *seat = begin_use();                          \
        forget_descriptor(closing);                               \
        int result = NEXT(name) arguments;                        \
        end_use(seat);                                            \
        if (record) record_metadata(record, CALL_CLOSE, started); \
        return result;                                            \
    }

CLOSE(close, (int fd), fd, , (fd))
CLOSE(fclose, (FILE * stream), stream_descriptor(stream), record_stream_gap(stream), (stream))

static void forget_range(unsigned first, unsigned last)
{
    for (unsigned fd = first; fd <= last && fd < (unsigned)descriptor_limit; fd++) forget_descriptor(fd);
}

WRAP(int, close_range, (unsigned first, unsigned last, int flags))
{
    struct seat *seat = begin_use();
    if (!flags) forget_range(first, last);
    return WHILE_UNMOVED(seat, NEXT(close_range)(first, last, flags));
}

WRAP(void, closefrom, (int first))
{
    struct seat *seat = begin_use();
    forget_range(first < 0 ? 0 : first, UINT_MAX);
    NEXT(closefrom)(first);
    end_use(seat);
}

static int duplicated(int original, int duplicate)
{
    note_duplicate(original, duplicate);
    return duplicate;
}

/* The program takes this number for free, so a companion that has it moves away. */
static void make_way(int number)
{
    for (int fd = 0; number >= FIRST_COMPANION && fd < descriptor_limit; fd++) {
        struct descriptor *known = known_descriptor(fd);
        if (known && known->companion == number && !memory_is_borrowed()) {
            long moved = checked_companion(known) < 0 ? 0 : KERNEL(fcntl, number, F_DUPFD_CLOEXEC, number + 1);
            known->companion = moved < 0 ? 0 : moved;
        }
    }
}

WRAP(int, dup, (int fd)) { return WHILE_UNMOVED(begin_use(), duplicated(fd, NEXT(dup)(fd))); }

WRAP(int, dup2, (int fd, int number))
{
    make_way(number);
    return WHILE_UNMOVED(begin_use(), duplicated(fd, NEXT(dup2)(fd, number)));
}

WRAP(int, dup3, (int fd, int number, int flags))
{
    make_way(number);
    return WHILE_UNMOVED(begin_use(), duplicated(fd, NEXT(dup3)(fd, number, flags)));
}

/* A source that is gone has no other users, so its copy serves as well. */
static int source_if_there(int fd)
{
    follow_rewrites();
    int source = source_descriptor(fd);
    return source < 0 ? fd : source;
}

static int control(int (*next)(int, int, ...), int fd, int command, void *argument)
{
    switch (command) {
    case F_DUPFD:
    case F_DUPFD_CLOEXEC:
        return WHILE_UNMOVED(begin_use(), duplicated(fd, next(fd, command, argument)));
    case F_SETLK:
    case F_SETLKW:
        uses_record_locks = true;
        return next(source_if_there(fd), command, argument);
    case F_GETLK:
    case F_OFD_GETLK:
    case F_OFD_SETLK:
    case F_OFD_SETLKW:
    case F_GETLEASE:
    case F_SETLEASE:
        return next(source_if_there(fd), command, argument);
    default:
        return next(fd, command, argument);
    }
}

#define FCNTL(name)                                                                       \
    WRAP(int, name, (int fd, int command, ...))                                           \
    {                                                                                     \
        va_list rest;                                                                     \
        va_start(rest, command);                                                          \
        void *argument = va_arg(rest, void *);                                            \
        va_end(rest);                                                                     \
        return control(HAS_NEXT(name) ? NEXT(name) : NEXT(fcntl), fd, command, argument); \
    }

FCNTL(fcntl)
FCNTL(fcntl64)

#define LOCKF(name)                                            \
    WRAP(int, name, (int fd, int command, off_t length))       \
    {                                                          \
        uses_record_locks = true;                              \
        int source = source_if_there(fd);                      \
        if (source != fd) /* the range starts at the offset */ \
            copy_offset(fd, source);                           \
        return NEXT(name)(source, command, length);            \
    }

LOCKF(lockf)
LOCKF(lockf64)

/* The copy is locked too, since its descriptor may outlive this process and its companion, as in `flock 9`. */
WRAP(int, flock, (int fd, int operation))
{
    int source = source_if_there(fd);
    if (source == fd) return NEXT(flock)(fd, operation);
    if (NEXT(flock)(source, operation)) return -1;
    if (NEXT(flock)(fd, operation) == 0) return 0;
    KERNEL(flock, source, LOCK_UN);
    return -1;
}

/* A copy's mode lets no one run it. */
WRAP(int, fexecve, (int fd, char *const *arguments, char *const *environment))
{
    if (process_is(STAGED)) leave_copy(fd);
    return NEXT(fexecve)(fd, arguments, environment);
}

WRAP(ssize_t, fgetxattr, (int fd, const char *key, void *value, size_t size))
{
    return NEXT(fgetxattr)(source_if_there(fd), key, value, size);
}

WRAP(ssize_t, flistxattr, (int fd, char *keys, size_t size))
{
    return NEXT(flistxattr)(source_if_there(fd), keys, size);
}
