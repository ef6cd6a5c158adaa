/* The recording's layout, which stager/recording/live.py reads, and the space for it. See docs/formats.md. */
#ifndef PRELOAD_RECORDING_H
#define PRELOAD_RECORDING_H

#include "process.h"

#define RECORDING_VERSION 1
#define SIZE_BINS 10

enum chunk_kind { FILES_CHUNK, CALLS_CHUNK };
enum call_kind { CALL_OPEN = 1, CALL_READ, CALL_WRITE, CALL_MMAP, CALL_STAT, CALL_SEEK, CALL_SYNC, CALL_CLOSE };

/* After it comes the command. Records then grow from the front of the chunk, and their names from the back. */
struct chunk {
    _Atomic uint64_t magic;
    uint32_t version, kind, size, first_record;
    _Atomic uint64_t taken; /* bytes of records in the low half, of names in the high half */
    int64_t started_ns;
    int32_t pid, parent, rank;
    uint32_t command_length;
    char host[64];
};

struct traffic {
    _Atomic uint64_t calls, bytes, ns, consecutive, sequential;
    _Atomic int64_t end, first_ns, last_ns;
    _Atomic uint32_t sizes[SIZE_BINS];
};

struct file_record {
    uint32_t name;                /* bytes from this record to its name */
    _Atomic uint32_t name_length; /* 0 until the record is whole */
    uint32_t serial, hash;
    struct file_record *next; /* in the writer's own hash table */
    _Atomic int64_t size, first_open_ns, last_open_ns;
    _Atomic uint64_t open_ns, metadata_ns, seeks, mapped_bytes;
    _Atomic uint32_t opens, write_opens, hits, stats, mmaps, write_mmaps, syncs, empty_reads;
    struct traffic read, written;
};

struct call_record {
    uint32_t file;
    _Atomic uint32_t kind; /* 0 until the record is whole */
    int64_t offset, length, started_ns, ns;
};

_Static_assert(sizeof(struct chunk) == 120 && sizeof(struct file_record) == 320, "the layout is a stored format");

/* Returns the roles that the environment asks for. */
unsigned set_up_recorder(const char *job_folder);

/* Whether the process is recorded only while a profiled region is open. */
extern bool only_in_regions;

bool is_during_job(int64_t ns);

/* In a forked child: later records go into chunks of its own. */
void restart_recording(void);

/* Zeroed space for a record, and at `*name` for its name. NULL once the recording can grow no more. */
void *reserve_record(enum chunk_kind, uint32_t size, uint32_t name_size, char **name);

#endif
