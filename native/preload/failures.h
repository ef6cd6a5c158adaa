/* What a copy on a failed disk cannot give comes from its source. */
#ifndef PRELOAD_FAILURES_H
#define PRELOAD_FAILURES_H

#include "descriptors.h"

/* Call when a call has failed on a descriptor that was on the entry's copy. True if the disk was at fault and the
 * source is now in the copy's place. */
bool leave_failed_copy(int fd, uint32_t id, int error);

/* The same after a read that gave `count` bytes, fewer than were asked for. If true, they are to be read again. */
bool leave_cut_copy(int fd, uint32_t id, int64_t offset, int64_t count);

/* Call before mapping a file: a fault in a mapping cannot be made good. */
void leave_copy_if_failed(int fd);

/* Makes a call that reads up to `size` bytes, or none, and makes it again if the copy fails it. */
#define OR_FROM_SOURCE(fd, offset, size, call)                                                      \
    ({                                                                                              \
        uint32_t read_id = entry_of(fd);                                                            \
        int errno_at_start = errno;                                                                 \
        __typeof__(call) got = call;                                                                \
        if (read_id != NO_ENTRY &&                                                                  \
            (got < 0 ? leave_failed_copy(fd, read_id, errno)                                        \
                     : got && got < (ssize_t)(size) && leave_cut_copy(fd, read_id, offset, got))) { \
            errno = errno_at_start;                                                                 \
            got = call;                                                                             \
        }                                                                                           \
        got;                                                                                        \
    })

#endif
