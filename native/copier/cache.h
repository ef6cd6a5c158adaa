/* The node cache, as the copier's threads see it. See docs/formats.md. */
#ifndef STAGER_CACHE_H
#define STAGER_CACHE_H

#include <pthread.h>

#include "engine.h"

#define BUCKETS 256
#define OBJECT_NAME_SIZE 36 /* two digits, a slash, thirty-two more */

/* The file `usage`, which all jobs map. Its counts are never below what the cache holds:
 *  - A job counts an object in before linking it, and out after unlinking it, under a shared flock on `objects`.
 *  - A sweep recounts under the exclusive flock, which also mends what a killed job left too high.
 *  - A job that cannot get the lock adds nothing, and removes without counting out. */
struct usage {
    char title[32];
    _Atomic int64_t bytes, files, swept_at;
};

struct cache_settings {
    struct usage *usage;
    int64_t folder_fd; /* on `objects` */
    int64_t byte_limit, file_limit, age_limit_ns;
    uint64_t salt;
    _Atomic int64_t allowance; /* how much more this job may add */
    _Atomic int64_t error;
};

struct victim {
    int64_t used_ns;
    char name[OBJECT_NAME_SIZE];
};

struct cache {
    struct cache_settings *settings;
    int64_t started_ns;
    pthread_mutex_t lock;
    struct victim *victims; /* the longest unused last */
    size_t victim_count;
    unsigned next_bucket;
    bool nothing_to_evict;
    _Atomic int64_t wait_until_ns; /* monotonic: from then on this job waits for no sweep; 0 until it meets one */
};

/* The clock of files' times. */
static inline int64_t now_ns(void) { return clock_ns(CLOCK_REALTIME_COARSE); }

/* Opens the cached copy of this very version of the file, or returns -1. */
int cache_open(struct cache *, const char *path, const struct attributes *source, struct attributes *object);

/* Links that object to the copy's incoming path. */
bool cache_link(struct cache *, struct copy *, const struct attributes *source);

/* Keeps a finished copy, which is still at `incoming`, if it fits. */
void cache_store(struct cache *, struct copy *, const char *incoming);

/* Takes the shared lock. Returns the descriptor that holds it, or -1 while a sweep is at work. */
int cache_lock(struct cache *);

/* Counts an object of this size in, evicting others if need be, or out again. The caller holds the lock. */
bool cache_reserve(struct cache *, int64_t bytes);
void cache_release(struct cache *, int64_t bytes);

void cache_remove(struct cache *, const char *name, const struct attributes *object);

#endif
