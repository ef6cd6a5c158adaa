/* What the library adds to a job's outputs.
 *
 * The kernel closes a killed writer's files like any others, so a table shows which it had not closed itself.
 * A stub, a symbolic link that stands for a file whose bytes are elsewhere, passes for that file.
 * With several nodes the job's folder is on shared storage, and a new file there is a stub that leads to the node's disk.
 */
#ifndef PRELOAD_OUTPUTS_H
#define PRELOAD_OUTPUTS_H

#include "descriptors.h"

/* Around an open. The first may change `flags`, and returns false if the open must fail. */
bool begin_output(int folder, const char *path, int *flags);
void finish_output(int fd, int flags);

void note_output(int fd);

/* Call as the program ends or is replaced. */
void close_outputs(void);

/* It is left out of listings, so that a job that sweeps its $TMPDIR keeps its outputs. */
bool is_output_folder(const char *name);

bool is_stub_target(const char *target, size_t length);
void disguise_stub(int folder, const char *name, unsigned char *type);

/* Whether this is a stub that leads to its file. That may take until another node has drained the file. */
bool reach_stub(int folder, const char *path);

/* Makes a call, and again if it has missed a file that was on another node. */
#define REACHING(folder, path, failure, call)                                                       \
    ({                                                                                              \
        int errno_at_first = errno;                                                                 \
        __typeof__(call) outcome = (call);                                                          \
        if (outcome == failure && errno == ENOENT && reach_stub(folder, path)) errno = errno_at_first, outcome = (call); \
        outcome;                                                                                    \
    })

/* The job is about to remove or replace what has this name. False if it is no stub, or was released before. */
bool release_stub(int folder, const char *path);

/* A stub must not be renamed out of the outputs, which therefore act as a file system of their own. */
bool leaves_outputs(int folder, const char *path, int new_folder, const char *new_path);

#endif
