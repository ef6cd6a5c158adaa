/* The copier's native half: threads that take entries from a queue and copy them. Python decides the order. */
#ifndef STAGER_ENGINE_H
#define STAGER_ENGINE_H

#include "table.h"

#define BUFFER_SIZE (1 << 20)

/* Shared with Python, which sets the limits and reads the counts. */
struct meter {
    int64_t size_limit;       /* larger files are left on the source */
    int64_t bytes_per_second; /* 0: no cap */
    _Atomic int64_t bytes_read, files_opened;
    _Atomic int64_t next_read_ns; /* the token bucket, as the time until which its tokens are spent */
};

struct worker {
    struct index *index;
    struct meter *meter;
    char *buffer;
};

/* A copy in the making. Its entry is COPYING from copy_claim until copy_publish or copy_abandon. */
struct copy {
    struct index *index;
    struct entry *entry;
    uint32_t id, epoch;
    int fd;
    int64_t filled, end; /* allocated bytes, and where the last write ended */
};

bool copy_claim(struct copy *, struct index *, uint32_t id);

/* These return READY while all is well. Otherwise they have abandoned the copy, and return why. */
enum state copy_create(struct copy *, const struct attributes *source, int64_t room);
enum state copy_write(struct copy *, const char *data, size_t length, int64_t offset);
enum state copy_publish(struct copy *);

enum state copy_abandon(struct copy *, enum state why, unsigned error);

/* Waits until the byte cap allows for this much more, and counts it. */
void meter_read(struct meter *, int64_t bytes);

/* Copies a planned local file, or checks the copy that is there. Returns the entry's new state. */
enum state stage_file(struct worker *, uint32_t id);

#endif
