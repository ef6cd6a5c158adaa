/* A reader-writer lock that is safe in signal handlers. Its writer puts sources in the place of copies, which it must
 * not do while another thread reads, closes or unmaps one: a read would be repeated, and a descriptor number that
 * had been reused would get the wrong file. */
#ifndef PRELOAD_RWLOCK_H
#define PRELOAD_RWLOCK_H

#include "process.h"

/* Keeps the writer out until read_unlock. For calls that do not block. */
struct seat *read_lock(void);
void read_unlock(struct seat *);

#define THEN_UNLOCK(begin, call)          \
    ({                                    \
        struct seat *taken_seat = begin;  \
        __typeof__(call) returned = call; \
        read_unlock(taken_seat);          \
        returned;                         \
    })

/* Runs `move` under the write lock, with signals blocked. */
void with_write_lock(void (*move)(int), int argument);

/* In a forked child, whose other threads are gone. */
void reset_rwlock(void);

#endif
