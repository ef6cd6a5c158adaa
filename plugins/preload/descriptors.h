/* What this process knows of its descriptors. They can be closed out of sight, so check before acting on it. */
#ifndef PRELOAD_DESCRIPTORS_H
#define PRELOAD_DESCRIPTORS_H

#include "process.h"

struct descriptor {
    _Atomic uint32_t entry; /* one more than the id of the entry whose copy is open here */
    _Atomic int companion;  /* a descriptor on that copy's source, or 0 */

    _Atomic uint32_t lineage; /* the recorder's, when it looked at this descriptor; 0 if it has not */
    _Atomic bool appends, is_stream;
    _Atomic(struct file_record *) record;
    _Atomic int64_t offset, last_end;
};

extern _Atomic int descriptor_limit; /* nothing is known from here on */

/* NULL if nothing is known. */
struct descriptor *known_descriptor(int fd);

/* NULL if nothing can be noted. */
struct descriptor *descriptor_to_note(int fd);

void forget_descriptor(int fd);
void note_duplicate(int original, int duplicate);

#endif
