/* What this process takes part in: a staged job, a recording, staged outputs. */
#ifndef PRELOAD_PROCESS_H
#define PRELOAD_PROCESS_H

#include "index.h"
#include "libc.h"

enum role { SET_UP = 1, STAGED = 2, RECORDED = 4, CALLS_RECORDED = 8, HAS_OUTPUTS = 16 };

extern _Atomic unsigned process_roles;
extern struct index job;
extern pid_t memory_owner;

unsigned set_up_process(void);

/* While any process of a staged job is in a `stager.profile` block, all of them are recorded. */
static inline bool in_region(unsigned roles)
{
    return roles & STAGED && atomic_load_explicit(&job.head->regions, memory_order_relaxed);
}

/* Another library's constructor may call a wrapper before ours has run. */
static inline bool process_is(unsigned role)
{
    unsigned roles = atomic_load_explicit(&process_roles, memory_order_acquire);
    if (!roles) roles = set_up_process();
    return roles & role || (role & (RECORDED | CALLS_RECORDED) && in_region(roles));
}

/* A child of vfork has its own descriptors but its parent's memory, where it must note nothing about them. */
bool memory_is_borrowed(void);

#endif
