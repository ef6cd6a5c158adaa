/* An output folder's table of the files that are being written. The preload library fills it, and the drain reads it. */
#ifndef STAGER_WRITERS_H
#define STAGER_WRITERS_H

#include "index.h"

#define WRITER_SLOTS 65536
#define PID_BITS 22

struct writer_table {
    _Atomic int64_t opening;  /* opens for writing that have no slot yet */
    _Atomic int64_t swapping; /* the drain is putting stubs in the place of files, and such opens must wait */
    /* A file's inode number above its writer's process id; or, once that has closed it, its modification time in ns. */
    _Atomic uint64_t slots[WRITER_SLOTS];
};

/* Of such a file, a beginning is of use. */
INDEX_API bool is_log_name(const char *path);

/* glibc has no renameat2 before 2.28. */
INDEX_API bool exchange_names(const char *one, const char *other);

#endif
