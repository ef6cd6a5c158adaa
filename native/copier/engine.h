/* The copier's native half: threads that take entries from a queue and copy them. Python decides the order. */
#ifndef STAGER_ENGINE_H
#define STAGER_ENGINE_H

#include "table.h"

#define BUFFER_SIZE (1 << 20)
#define QUEUE_SIZE 8192 /* engine.py never has more tasks outstanding */
#define ALIGNMENT 4096 /* of buffers, offsets and lengths, for O_DIRECT */

/* Shared with Python, which sets the limits and reads the counts. */
struct meter {
    int64_t size_limit;       /* larger files are left on the source */
    int64_t bytes_per_second; /* 0: no cap */
    _Atomic int64_t bytes_read, files_opened;
    _Atomic int64_t *next_read_ns; /* the token bucket, as the time until which its tokens are spent */
    int64_t requests_per_hour;    /* 0: no cap here, as the scheduler has one on files */
    _Atomic int64_t next_request_ns;
    int64_t most_threads;      /* of each kind, by the job's limits; 0: no cap */
    int64_t urgent;            /* the job waits for the copier, which then runs at the job's priority */
    int64_t cpu_ns_per_second; /* for threads of the idle class; 0: no cap */
    _Atomic int64_t next_cpu_ns;
};

struct task {
    uint32_t number;      /* of the entry */
    uint32_t opens_limit; /* unless 0: the file is skipped, as PLANNED, once the job has opened it this often */
};

/* One thread's state. Python fills in the shared parts, and each thread works on a copy. */
struct worker {
    struct index *index;
    struct meter *meter;
    char *buffer;
    struct pack *pack;   /* or NULL */
    struct cache *cache; /* or NULL */
    bool from_queue;     /* false for a reader's demand, whose entry the queue reaches later as well */
    bool in_sequence;    /* the tasks around this one are for its neighbours in the plan */
    bool yields;         /* it is in the idle class */
    int64_t metered_ns;  /* its CPU time that has been counted */
};

/* A copy in the making. Its entry is COPYING from copy_claim until copy_publish or copy_abandon. */
struct copy {
    struct index *index;
    struct entry *entry;
    uint32_t id, generation;
    int fd;
    int64_t filled, end; /* allocated bytes, and where the last write ended */
    struct cache *cache; /* that is to keep it, or NULL */
    bool was_unsettled;  /* when it was last tried */
    bool unasked;        /* the source's attributes are those that a pack recorded */
    bool linked;         /* it is a link to a cached file, and has no descriptor */
};

/* The limit is for files whose size the plan did not know. */
static inline bool is_too_large(const struct meter *meter, const struct copy *copy, int64_t size)
{
    return size > meter->size_limit && copy->entry->source.size <= meter->size_limit;
}

INDEX_API bool copy_claim(struct copy *, struct index *, uint32_t id);

/* These return READY while all is well. Otherwise they have abandoned the copy, and return why. */
enum state copy_create(struct copy *, const struct attributes *source, int64_t bytes);
enum state copy_write(struct copy *, const char *data, size_t length, int64_t offset);
INDEX_API enum state copy_publish(struct copy *);

/* The same holds for these. The first two are the halves of copy_create. */
enum state copy_reserve(struct copy *, const struct attributes *source, int64_t bytes);
enum state copy_open(struct copy *);
enum state copy_write_sparsely(struct copy *, const char *data, size_t length, int64_t offset);
enum state copy_contents(struct worker *, struct copy *, int fd, const struct attributes *, struct meter *or_null);
enum state copy_file(struct worker *, struct copy *, int stat_flags);

INDEX_API enum state copy_abandon(struct copy *, enum state why, unsigned error);
enum state copy_source_failed(struct copy *, int error);

bool looks_sparse(const struct attributes *);
int64_t space_for(const struct attributes *);

/* Stats the source in a way that shows other nodes' writes. Returns 0 or an errno value. */
int inspect_afresh(struct worker *, uint32_t id, struct attributes *);

/* Waits until the byte cap allows for this much more, and counts it. */
INDEX_API void meter_read(struct meter *, int64_t bytes);
void meter_request(struct meter *);
void meter_cpu(struct worker *);

/* Starts a detached thread that takes no signals. */
bool start_thread(void *(*run)(void *), void *argument);

/* Copies the file from the cache or the pack. Returns PLANNED if that is not to be. */
enum state copy_from_backend(struct worker *, uint32_t id);

/* Copies a planned local file, or checks the copy that is there. Returns the entry's new state. */
enum state stage_file(struct worker *, uint32_t id);

#endif
