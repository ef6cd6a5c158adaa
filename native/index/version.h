/* The one rule for "the same version of a file", for copies, packs, tars, the node cache and objects. */
#ifndef STAGER_VERSION_H
#define STAGER_VERSION_H

#include "index.h"

/* The device is left out, as a file system that is mounted again gets another. An object's ETag stands in ctime_ns. */
struct version {
    uint64_t inode;
    int64_t size, mtime_ns, ctime_ns;
};

#define VERSION_OF(file) ((struct version){(file)->inode, (file)->size, (file)->mtime_ns, (file)->ctime_ns})

INDEX_API bool same_version(struct version, struct version);

/* Stands for the version, and is never 0. */
uint64_t version_hash(struct version);

/* For how much longer a write could leave the version as it is. Until then it proves nothing about the bytes. */
INDEX_API int64_t unsettled_ns(struct version, unsigned file_system);

/* A tar has no inode or change time, so its member stands only for a file that has not changed since it was made. */
bool unchanged_since(struct version, int64_t archive_ns);

#endif
