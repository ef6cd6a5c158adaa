/* What the job itself asks of shared storage: counted for the summary, and listed so that the next run can be warmed. */
#ifndef PRELOAD_SHARED_STORAGE_H
#define PRELOAD_SHARED_STORAGE_H

#include "descriptors.h"

/* 0 outside a staged job. */
static inline int64_t begin_request(void) { return process_is(STAGED) ? clock_ns(CLOCK_MONOTONIC) : 0; }

/* Gives the device, inode, mode, size and change time. */
bool stat_opened(int fd, struct stat *status);

/* After an open of a path, which may have failed. `id` is its entry, or NO_ENTRY; `status` is from stat_opened, or zero. */
void count_open(int fd, int folder, const char *path, int flags, uint32_t id, int64_t started, struct stat *status);

/* After a stat of a path. `status` is NULL if there is no such file. */
void count_look_up(int folder, const char *path, const struct stat *status, int64_t started);

/* 0 unless the descriptor is on shared storage. */
static inline int64_t begin_request_on(int fd)
{
    struct descriptor *known = known_descriptor(fd);
    return known && known->wait_cause ? clock_ns(CLOCK_MONOTONIC) : 0;
}

void count_read(int fd, int64_t bytes, int64_t started);

#endif
