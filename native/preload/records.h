/* This process's record of each file, found by its name. */
#ifndef PRELOAD_RECORDS_H
#define PRELOAD_RECORDS_H

#include "recording.h"

static inline const char *record_name(const struct file_record *record) { return (const char *)record + record->name; }

/* Each of these makes the record if there is none, and returns NULL if it cannot. */
struct file_record *record_named(const char *name);

/* For a path as open(2) takes it, or for the descriptor `folder` itself if the path is empty. */
struct file_record *record_at(int folder, const char *path);

/* Whether this is a named regular file, on no file system that the kernel makes up. */
bool worth_recording(int folder, const char *path, const struct stat *);

void each_record(void (*visit)(struct file_record *));
void forget_records(void);

#endif
