/* This node's folder for the job's outputs, and asking the process that drains it. */
#ifndef PRELOAD_OUTPUT_FOLDER_H
#define PRELOAD_OUTPUT_FOLDER_H

#include "kernel.h"
#include "writers.h"

#define FOLDER_MAX (PATH_MAX / 2)

extern struct output_folder {
    struct writer_table *writers;
    dev_t device;
    char path[FOLDER_MAX];
    char tree[FOLDER_MAX]; /* has `files` and what serves it. With several nodes it is on shared storage. */
    char files[PATH_MAX];  /* what the job sees, by its real path */
    char node[16];         /* begins the names of this node's files; empty if the job has one node */
} outputs;

static inline _Atomic uint64_t *writer_slot(uint64_t inode) { return &outputs.writers->slots[inode % WRITER_SLOTS]; }

/* Returns the role, if the environment asks for it. */
unsigned set_up_outputs(void);

/* Writes `folder`, `middle` and `name`, one after the other. */
char *joined(char path[PATH_MAX], const char *folder, const char *middle, const char *name);

/* Returns once all closed files are drained, or when nothing drains any more. */
void await_drain(void);

#endif
