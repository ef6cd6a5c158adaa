/* A thread that moves descriptors to their sources must not do so while another reads, closes or unmaps one:
 * a read would be repeated, and a number that had been reused would get the wrong file. */
#ifndef PRELOAD_RWLOCK_H
#define PRELOAD_RWLOCK_H

#include "process.h"

/* Keeps movers out until read_unlock. For calls that do not block. */
struct seat *read_lock(void);
void read_unlock(struct seat *);

#define THEN_UNLOCK(begin, call)          \
    ({                                    \
        struct seat *taken_seat = begin;  \
        __typeof__(call) returned = call; \
        read_unlock(taken_seat);          \
        returned;                         \
    })

/* Runs `move` with no other mover or user about, and signals held back. */
void with_write_lock(void (*move)(int), int argument);

/* In a forked child, whose other threads are gone. */
void reset_rwlock(void);

#endif
