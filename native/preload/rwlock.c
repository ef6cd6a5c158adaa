#include "rwlock.h"

#include <signal.h>
#include <time.h>

#define SEATS 256
#define PARKED 1

/* A thread that is cancelled or jumps out of a call never ends its use, so a mover waits only about a second. */
#define MOST_NAPS 10000

/* A use holds a seat, which bears its thread's mark. Taking it is one step, which no signal can split. */
static struct seat {
    _Alignas(64) _Atomic uintptr_t holder;
} seats[SEATS];
static _Atomic bool moving;

static uintptr_t own_mark(void) { return (uintptr_t)&errno; }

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

/* A thread may come to wait with uses under way, in a signal handler for one. They stand still, so they do not count.
 */
static void park(bool parked)
{
    for (struct seat *seat = seats; seat < seats + SEATS; seat++)
        hand_over(seat, own_mark() | (parked ? 0 : PARKED), own_mark() | (parked ? PARKED : 0));
}

static void wait_for_mover(void)
{
    uint64_t signals = set_signal_mask(~0ULL);
    while (moving) {
        park(true);
        while (moving) nap();
        park(false);
    }
    set_signal_mask(signals);
}

struct seat *read_lock(void)
{
    /* Not process_is: an allocator's munmap must not set the process up. */
    if (!(atomic_load_explicit(&process_roles, memory_order_relaxed) & STAGED)) return NULL;
    uintptr_t mark = own_mark();
    struct seat *seat = NULL;
    for (size_t tried = 0; !seat && tried < SEATS; tried++) {
        struct seat *next = &seats[(mark / 4096 + tried) % SEATS];
        if (atomic_compare_exchange_strong(&next->holder, &(uintptr_t){0}, mark)) seat = next;
    }
    if (moving && !memory_is_borrowed()) wait_for_mover();
    return seat;
}

void read_unlock(struct seat *seat)
{
    if (seat) hand_over(seat, own_mark(), 0);
}

static void wait_for_users(void)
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
        while (atomic_exchange(&moving, true)) nap();
        wait_for_users();
        move(argument);
        park(false);
        moving = false;
    }
    set_signal_mask(signals);
}

void reset_rwlock(void)
{
    moving = false;
    for (struct seat *seat = seats; seat < seats + SEATS; seat++)
        if (seat->holder && seat->holder != own_mark()) seat->holder = 0;
}
