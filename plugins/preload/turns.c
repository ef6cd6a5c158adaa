#include "turns.h"

#include <signal.h>
#include <time.h>

#include "descriptors.h"

/* A thread that is cancelled or jumps out of a call never ends its use, so a mover waits only about a second. */
#define MOST_NAPS 10000

static _Atomic bool moving;
static _Atomic int uses;
static _Thread_local volatile int own_uses __attribute__((tls_model("initial-exec")));

static void nap(void) { KERNEL(nanosleep, (&(struct timespec){.tv_nsec = 50000}), NULL); }

static uint64_t set_signal_mask(uint64_t mask)
{
    uint64_t before = 0;
    KERNEL(rt_sigprocmask, SIG_SETMASK, &mask, &before, sizeof mask);
    return before;
}

/* A signal handler may get here with its thread's uses under way. They stand still meanwhile, so they do not count. */
static void wait_for_mover(void)
{
    uint64_t signals = set_signal_mask(~0ULL);
    while (moving) {
        uses -= own_uses;
        while (moving) nap();
        uses += own_uses;
    }
    set_signal_mask(signals);
}

bool begin_use(void)
{
    /* Not process_is: an allocator's munmap must not set the process up. */
    if (!(atomic_load_explicit(&process_roles, memory_order_relaxed) & STAGED)) return false;
    uses++;
    own_uses++;
    if (moving && !memory_is_borrowed()) wait_for_mover();
    return true;
}

bool begin_use_of(int fd)
{
    struct descriptor *known = known_descriptor(fd);
    return known && known->entry && begin_use();
}

void end_use(bool begun)
{
    if (begun) {
        own_uses--;
        uses--;
    }
}

void move_in_turn(void (*move)(int), int argument)
{
    uint64_t signals = set_signal_mask(~0ULL);
    if (memory_is_borrowed()) {
        move(argument);
    } else {
        uses -= own_uses;
        while (atomic_exchange(&moving, true)) nap();
        for (int naps = 0; uses > 0 && naps < MOST_NAPS; naps++) nap();
        move(argument);
        uses += own_uses;
        moving = false;
    }
    set_signal_mask(signals);
}

void reset_turns(void)
{
    moving = false;
    uses = own_uses;
}
