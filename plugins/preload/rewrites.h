/* When the job rewrites a source in place, descriptors and mappings on its copy must move to the source. */
#ifndef PRELOAD_REWRITES_H
#define PRELOAD_REWRITES_H

#include "process.h"

extern _Atomic uint32_t rewrites_followed;

/* Closing any descriptor on a file drops the process's record locks on it, so hidden ones must then stay open. */
extern _Atomic bool uses_record_locks;

void leave_rewritten_copies(void);

/* Puts the source in the place of the copy open here, at the same offset. */
void leave_copy(int fd);

static inline void follow_rewrites(void)
{
    if (process_is(STAGED) && job.head->rewrites != rewrites_followed) leave_rewritten_copies();
}

/* A descriptor has come from another process, which may not have followed what this one has. */
static inline void follow_rewrites_again(void)
{
    rewrites_followed = 0;
    follow_rewrites();
}

#endif
