/* O_DIRECT, with which each file system has its own rules for the alignment of a read. */
#ifndef PRELOAD_DIRECT_H
#define PRELOAD_DIRECT_H

#include "descriptors.h"

enum directness { UNLIKE_SOURCE, DIRECT, BUFFERED };

/* Makes the copy accept and refuse the same reads as the source, which was opened with O_DIRECT, if it can. */
enum directness match_directness(int source, int copy, const struct entry *);

static inline bool seems_direct(int fd) { return entry_of(fd) != NO_ENTRY && known_descriptor(fd)->seems_direct; }

/* F_GETFL or F_SETFL on a BUFFERED copy, which shows the flag without having it. */
int control_flags(int (*next)(int, int, ...), int fd, int command, long flags);

#endif
