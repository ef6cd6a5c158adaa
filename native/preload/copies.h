/* From a descriptor on a copy back to its source. */
#ifndef PRELOAD_COPIES_H
#define PRELOAD_COPIES_H

#include "descriptors.h"

bool looks_like_copy(const struct stat *);

/* The entry whose copy is open here, or NO_ENTRY. `status` is what the kernel says of the descriptor. */
uint32_t copy_behind(int fd, const struct stat *status);

/* The same, asking the kernel first. */
uint32_t copy_on(int fd);

/* The entry whose copy this path leads to, as /proc/self/fd/3 may. */
uint32_t copy_at(int folder, const char *path, const struct stat *status);

/* Opens the source of the copy on `fd`, under the name by which that was opened if it still has it. */
int open_source_of(int fd, uint32_t id, int flags);

bool may_lead_to_descriptor(const char *path);

/* For paths such as /dev/stdin and /proc/self/fd/3: an O_PATH descriptor on the source if it leads to a copy, or -1. */
int source_behind_link(const char *path);

#endif
