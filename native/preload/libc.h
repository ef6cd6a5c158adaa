/* Standing in for a libc function, reaching the one behind it, and doing without libc inside a wrapper. */
#ifndef PRELOAD_LIBC_H
#define PRELOAD_LIBC_H

#include <stdatomic.h>
#include <sys/stat.h>

#include "kernel.h"

_Static_assert(sizeof(long) == 8, "the wrappers take stat and stat64, and off_t and off64_t, to be the same");

struct next {
    const char *name;
    _Atomic(void *) function;
};

void *find_next(struct next *);
void find_every_next(void);
extern _Atomic bool found_every_next;
long missing_function(void);

static inline void *next_function(struct next *next)
{
    void *function = atomic_load_explicit(&next->function, memory_order_relaxed);
    return function ? function : find_next(next);
}

/* Defines the exported function `name`. Its C name differs, so that no glibc's headers can clash with it. */
#define WRAP(type, name, parameters)                                                                           \
    __attribute__((visibility("default"))) type wrap_##name parameters __asm__(#name);                         \
    __attribute__((section("stager_next"), used, aligned(16))) static struct next next_##name = {#name, NULL}; \
    type wrap_##name parameters

#define NEXT(name) ((__typeof__(&wrap_##name))next_function(&next_##name))
#define HAS_NEXT(name) (next_function(&next_##name) != (void *)missing_function)

/* Negative if it is not known. */
int64_t descriptor_offset(int fd);

void drop_deleted_mark(char *path);

struct mapping {
    uint64_t start, end, offset, device, inode;
    const char *access, *path; /* as in "r-xp" */
};

/* Those of files. */
void each_mapping(void (*visit)(const struct mapping *));

/* False if they cannot be listed. */
bool each_descriptor(void (*visit)(int fd, void *context), void *context);

#endif
