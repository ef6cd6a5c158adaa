#include "process.h"

#include <pthread.h>
#include <stdlib.h>

#include "changes.h"
#include "recorder.h"
#include "sanitizers.h"
#include "sharing.h"
#include "rwlock.h"

_Atomic unsigned process_roles;
struct index job;
static pid_t memory_owner;

bool memory_is_borrowed(void) { return getpid() != memory_owner; }

unsigned set_up_process(void)
{
    static atomic_flag begun;
    if (!environ || (sanitizer_objects() && !found_every_next) || atomic_flag_test_and_set(&begun)) return 0;
    int errno_before = errno;
    unsigned roles = SET_UP;
    memory_owner = getpid();
    const char *folder = secure_getenv("STAGER_JOB");
    if (folder && *folder && index_attach(&job, folder) == 0) {
        atomic_fetch_add(&job.head->processes, 1);
        roles |= STAGED;
    }
    if (!sanitizer_objects()) {
        roles |= set_up_recorder(roles & STAGED ? folder : NULL);
    } else if (roles & STAGED) {
        index_note_unserved(&job, program_invocation_name, UNSERVED_SANITIZED);
        roles = SET_UP;
    }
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

extern int __register_atfork(void (*)(void), void (*)(void), void (*)(void), void *library) __attribute__((weak));

/* The linker would turn pthread_atfork into a call of glibc's __register_atfork, and musl would refuse the library. */
static void around_fork(void (*before)(void), void (*in_child)(void))
{
    if (__register_atfork) __register_atfork(before, NULL, in_child, NULL);
    else ((__typeof__(&pthread_atfork))find_next(&(struct next){"pthread_atfork", NULL}))(before, NULL, in_child);
}

__attribute__((constructor)) static void start(void)
{
    int errno_before = errno;
    find_every_next();
    if (process_is(STAGED | RECORDED)) around_fork(share_descriptors, enter_child);
    if (process_is(STAGED)) each_descriptor(note_inherited, NULL);
    errno = errno_before;
}
