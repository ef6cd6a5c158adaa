#include "process.h"

#include <pthread.h>
#include <stdlib.h>

#include "changes.h"
#include "recorder.h"
#include "rewrites.h"
#include "turns.h"

_Atomic unsigned process_roles;
struct index job;
static pid_t memory_owner;

bool memory_is_borrowed(void) { return getpid() != memory_owner; }

/* Its opener may have been out of sight: posix_spawn, or a static program. */
static void note_inherited_writer(int fd, void *unused)
{
    (void)unused;
    long flags = KERNEL(fcntl, fd, F_GETFL);
    if (flags >= 0 && (flags & O_ACCMODE) != O_RDONLY) note_writer(fd);
}

unsigned set_up_process(void)
{
    static atomic_flag begun;
    if (!environ || atomic_flag_test_and_set(&begun)) return 0;
    int errno_before = errno;
    unsigned roles = SET_UP;
    memory_owner = getpid();
    const char *folder = secure_getenv("STAGER_JOB");
    if (folder && *folder && index_attach(&job, folder) == 0) {
        atomic_fetch_add(&job.head->processes, 1);
        roles |= STAGED;
    }
    roles |= set_up_recorder(roles & STAGED ? folder : NULL);
    atomic_store_explicit(&process_roles, roles, memory_order_release);
    errno = errno_before;
    return roles;
}

static void enter_child(void)
{
    memory_owner = getpid();
    reset_turns();
    restart_recorder();
}

__attribute__((constructor)) static void start(void)
{
    int errno_before = errno;
    find_every_next();
    /* Descriptors that follow a rewrite before the fork go on sharing their offset after it. */
    if (process_is(STAGED | RECORDED)) pthread_atfork(follow_rewrites, NULL, enter_child);
    if (process_is(STAGED)) each_descriptor(note_inherited_writer, NULL);
    errno = errno_before;
}
