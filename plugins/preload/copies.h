/* From a descriptor on a copy back to its source. */
#ifndef PRELOAD_COPIES_H
#define PRELOAD_COPIES_H

#include "descriptors.h"

#define FIRST_COMPANION 3

bool looks_like_copy(const struct stat *);

/* The entry whose copy is open here, or NO_ENTRY. `status` is what the kernel says of the descriptor. */
uint32_t copy_behind(int fd, const struct stat *status);

/* The same, by the kernel's word alone. */
uint32_t identify_copy(int fd, const struct stat *status);
uint32_t copy_at(int folder, const char *path, const struct stat *status);

bool may_lead_to_descriptor(const char *path);

/* For paths such as /dev/stdin and /proc/self/fd/3: an O_PATH descriptor on the source if it leads to a copy, or -1. */
int source_behind_link(const char *path);

/* Opens the very file that was copied, under whatever name the job has given it since. Negative if it is gone. */
int open_source(uint32_t id, int flags);

/* A companion is a hidden descriptor on the source. It takes the calls that a copy cannot answer, locks among them,
 * while reads stay local. It is opened when first needed, and closed with its descriptor. */
int companion_of(int fd, uint32_t id);
int checked_companion(struct descriptor *);
void close_companion(struct descriptor *);

/* The descriptor's companion if it is on a copy, else itself. -ESTALE if the source is gone. */
int source_descriptor(int fd);

/* Gives this process's descriptors on the file's copy their companions, while the file can still be opened. */
void hold_source(const struct stat *source);

#endif
