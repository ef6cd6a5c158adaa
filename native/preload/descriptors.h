/* What this process knows of its descriptors. They can be closed out of sight, so check before acting on it. */
#ifndef PRELOAD_DESCRIPTORS_H
#define PRELOAD_DESCRIPTORS_H

#include "process.h"

struct descriptor {
    _Atomic uint32_t entry; /* one more than the id of the entry whose copy is open here */
    _Atomic uint32_t sharings;     /* the global `sharings` when the copy was opened; 0 if it was inherited */
    _Atomic bool is_own, was_read; /* opened under this number, not duplicated; and read since */
    _Atomic(void *) lock;          /* a mapping that keeps the source open, and with it a shared flock */
    _Atomic bool writes_source;    /* of a copy that someone may have open */
    _Atomic bool record_locked;
    _Atomic uint64_t output;    /* its entry in the table of files that are being written, or 0 */
    _Atomic uint8_t wait_cause; /* plus one, if the descriptor is on shared storage */
    _Atomic bool seems_direct;     /* opened with O_DIRECT, which the copy does without */
    _Atomic(char *) other_name;    /* by which it was opened; empty if by the planned one. Room for a path, or NULL. */

    _Atomic uint32_t lineage; /* the count of forks and regions when the recorder met this descriptor, or 0 */
    _Atomic bool appends, is_stream;
    _Atomic(struct file_record *) record;
    _Atomic int64_t offset, last_end;
};

extern _Atomic int descriptor_limit; /* nothing is known from here on */

/* NULL if nothing is known. */
struct descriptor *known_descriptor(int fd);

/* NULL if nothing can be noted. */
struct descriptor *descriptor_to_note(int fd);

/* How often this process has let another have its descriptors, plus one. */
extern _Atomic uint32_t sharings;

static inline bool is_shared(const struct descriptor *known) { return known->sharings != sharings; }

static inline uint32_t entry_of(int fd)
{
    struct descriptor *known = known_descriptor(fd);
    return known ? known->entry - 1 : NO_ENTRY;
}

void close_output(struct descriptor *, int closing); /* -1 at an exit or an exec, where others may go on writing */
void note_other_name(struct descriptor *, int folder, const char *path);
void drop_lock(struct descriptor *);
void forget_descriptor(int fd);
void note_duplicate(int original, int duplicate);

#endif
