#include "process.h"

#include <pthread.h>
#include <stdlib.h>

#include "changes.h"
#include "recorder.h"
#include "sharing.h"
#include "rwlock.h"

_Atomic unsigned process_roles;
struct index job;
static pid_t memory_owner;

bool memory_is_borrowed(void) { return getpid() != memory_owner; }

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
    reset_rwlock();
    restart_recorder();
}

__attribute__((constructor)) static void start(void)
{
    int errno_before = errno;
    find_every_next();
    if (process_is(STAGED | RECORDED)) pthread_atfork(share_descriptors, NULL, enter_child);
    if (process_is(STAGED)) each_descriptor(note_inherited, NULL);
    errno = errno_before;
}
