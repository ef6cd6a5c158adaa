/* Telling the index what the job changes. */
#ifndef PRELOAD_CHANGES_H
#define PRELOAD_CHANGES_H

#include "process.h"

/* This descriptor can write. */
void note_writer(int fd);

/* The file at this path, if there is one, is about to be written. */
void note_rewrite(int folder, const char *path);

#endif
