/* The job's journal of renames and links, by which a process with a copy open finds a source that another has moved. */
#ifndef PRELOAD_MOVES_H
#define PRELOAD_MOVES_H

#include "process.h"

struct move;

/* Call before the rename or link. NULL if nobody can need it. */
struct move *begin_move(int folder, const char *path, const struct stat *moved);
void finish_move(struct move *, int folder, const char *path, bool succeeded);

/* Notes the real name of the file or folder that this path leads to: the planned name may not outlive it. */
void note_name(int folder, const char *path);

/* Offers `attempt` each name that the file has got since it was at `path`, until it returns a descriptor. */
int try_later_names(const char *path, uint64_t inode, int (*attempt)(const char *, void *), void *context);

#endif
