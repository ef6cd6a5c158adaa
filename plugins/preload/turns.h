/* A thread that moves descriptors to their sources must not do so while another reads, closes or unmaps one:
 * a read would be repeated, and a number that had been reused would get the wrong file. */
#ifndef PRELOAD_TURNS_H
#define PRELOAD_TURNS_H

#include "process.h"

/* Keeps movers out until end_use. For calls that do not block. */
struct seat *begin_use(void);
void end_use(struct seat *);

#define WHILE_UNMOVED(begin, call)        \
    ({                                    \
        struct seat *taken_seat = begin;  \
        __typeof__(call) returned = call; \
        end_use(taken_seat);              \
        returned;                         \
    })

/* Runs `move` with no other mover or user about, and signals held back. */
void move_in_turn(void (*move)(int), int argument);

/* In a forked child, whose other threads are gone. */
void reset_turns(void);

#endif
