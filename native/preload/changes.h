/* Telling the index what the job changes. */
#ifndef PRELOAD_CHANGES_H
#define PRELOAD_CHANGES_H

#include "process.h"

/* This descriptor can write. */
void note_writer(int fd);

/* This descriptor came from another process. It may be a writer, or on a copy. */
void note_inherited(int fd, void *unused);

/* The file at this path, if there is one, is about to be written. */
void note_rewrite(int folder, const char *path);

#endif
