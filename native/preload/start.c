/* The library's constructor, and what it does around a fork. */
#include <pthread.h>

#include "changes.h"
#include "process.h"
#include "recorder.h"
#include "rwlock.h"
#include "sharing.h"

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
    if (process_is(STAGED | RECORDED | HAS_OUTPUTS)) around_fork(share_descriptors, enter_child);
    if (process_is(STAGED | HAS_OUTPUTS)) each_descriptor(note_inherited, NULL);
    errno = errno_before;
}
