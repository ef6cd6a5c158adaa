#ifndef PRELOAD_FULL_DISK_H
#define PRELOAD_FULL_DISK_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>

#define LARGE_WRITE (1 << 20)

/* Call before a large write, and copies and drained outputs make way for all of it. A full disk would cut it short
 * without an error, which many programs take for a failure. */
void expect_write(int fd, size_t size);

/* For a write to a stream, which cannot be tried again: true if it is large, and now and then among small ones.
 * `size` is 0 if it is not known. */
bool is_worth_expecting(size_t size);

/* For a call that found no space. Returns whether to try it again. Keeps errno. */
bool make_space(int fd, unsigned *waits);

/* Makes a call that returns -1 and sets errno, again as long as copies make way for it. */
#define WITH_SPACE(fd, call)                                                                        \
    ({                                                                                              \
        __typeof__(call) outcome;                                                                   \
        int errno_at_first = errno;                                                                 \
        for (unsigned waits = 0; (outcome = (call)) < 0 && errno == ENOSPC && make_space(fd, &waits);) \
            errno = errno_at_first;                                                                 \
        outcome;                                                                                    \
    })

#endif
