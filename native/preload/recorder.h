/* Counting what the process does to each file. Nothing here locks, allocates or changes errno. */
#ifndef PRELOAD_RECORDER_H
#define PRELOAD_RECORDER_H

#include <stdio.h>
#include <time.h>

#include "descriptors.h"
#include "recording.h"
#include "rewrites.h"

void restart_recorder(void);

static inline int64_t wall_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* 0 unless the process is recorded. */
static inline int64_t start_timing(void) { return process_is(RECORDED) ? wall_clock() : 0; }

/* NULL unless the process is recorded and this is a file worth recording. */
struct descriptor *recorded_descriptor(int fd);

/* NULL also if the process has not used the descriptor yet. */
struct file_record *record_of_known(int fd);

void record_open(int fd, int folder, const char *path, int flags, int64_t started);
void record_new_name(int folder, const char *path); /* after a rename or a link */
void record_stat(int folder, const char *path, const struct stat *, int64_t started);
void record_transfer(struct descriptor *, enum call_kind, int64_t offset, int64_t count, int64_t started);
void record_mapping(struct file_record *, int64_t offset, size_t size, bool writes, int64_t started);
void record_metadata(struct file_record *, enum call_kind, int64_t started);

void record_stream_position(FILE *);
void record_stream_gap(FILE *);

/* fileno sets errno for a stream in memory. */
static inline int stream_descriptor(FILE *stream)
{
    int errno_before = errno, fd = stream ? fileno(stream) : -1;
    errno = errno_before;
    return fd;
}

#endif
