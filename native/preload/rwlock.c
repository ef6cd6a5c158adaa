#include "rwlock.h"

#include <signal.h>
#include <time.h>

#define SEATS 256
#define PARKED 1

/* A thread that is cancelled or jumps out of a call never unlocks, so a writer waits only about a second. */
#define MOST_NAPS 10000

/* Each read lock is a slot that holds its thread's id. Taking it is one atomic step, which no signal can split. */
static struct seat {
    _Alignas(64) _Atomic uintptr_t holder;
} seats[SEATS];
static _Atomic bool write_locked;

static uintptr_t own_id(void) { return (uintptr_t)&errno; }

static void nap(void) { KERNEL(nanosleep, (&(struct timespec){.tv_nsec = 50000}), NULL); }

static uint64_t set_signal_mask(uint64_t mask)
{
    uint64_t before = 0;
    KERNEL(rt_sigprocmask, SIG_SETMASK, &mask, &before, sizeof mask);
    return before;
}

static void hand_over(struct seat *seat, uintptr_t from, uintptr_t to)
{
    if (seat->holder == from) atomic_compare_exchange_strong(&seat->holder, &from, to);
}

/* A thread may have to wait while it has read locks, as in a signal handler. Writers ignore those meanwhile. */
static void park(bool parked)
{
    for (struct seat *seat = seats; seat < seats + SEATS; seat++)
        hand_over(seat, own_id() | (parked ? 0 : PARKED), own_id() | (parked ? PARKED : 0));
}

static void wait_for_writer(void)
{
    uint64_t signals = set_signal_mask(~0ULL);
    while (write_locked) {
        park(true);
        while (write_locked) nap();
        park(false);
    }
    set_signal_mask(signals);
}

struct seat *read_lock(void)
{
    /* Not process_is: an allocator's munmap must not set the process up. */
    if (!(atomic_load_explicit(&process_roles, memory_order_relaxed) & STAGED)) return NULL;
    uintptr_t id = own_id();
    struct seat *seat = NULL;
    for (size_t tried = 0; !seat && tried < SEATS; tried++) {
        struct seat *next = &seats[(id / 4096 + tried) % SEATS];
        if (atomic_compare_exchange_strong(&next->holder, &(uintptr_t){0}, id)) seat = next;
    }
    if (write_locked && !memory_is_borrowed()) wait_for_writer();
    return seat;
}

void read_unlock(struct seat *seat)
{
    if (seat) hand_over(seat, own_id(), 0);
}

static void wait_for_readers(void)
{
    int naps = 0;
    for (struct seat *seat = seats; seat < seats + SEATS; seat++) {
        for (uintptr_t holder; (holder = seat->holder) && !(holder & PARKED);) {
            if (naps++ < MOST_NAPS)
                nap();
            else
                hand_over(seat, holder, 0);
        }
    }
}

void with_write_lock(void (*move)(int), int argument)
{
    uint64_t signals = set_signal_mask(~0ULL);
    if (memory_is_borrowed()) {
        move(argument);
    } else {
        park(true);
        while (atomic_exchange(&write_locked, true)) nap();
        wait_for_readers();
        move(argument);
        park(false);
        write_locked = false;
    }
    set_signal_mask(signals);
}

void reset_rwlock(void)
{
    write_locked = false;
    for (struct seat *seat = seats; seat < seats + SEATS; seat++)
        if (seat->holder && seat->holder != own_id()) seat->holder = 0;
}
