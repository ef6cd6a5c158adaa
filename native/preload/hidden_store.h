/* In the job's own temporary folder the store has a name that starts with a dot. The job's listings leave it out, so
 * that a copy or an archive of that folder holds the job's files alone. */
#ifndef PRELOAD_HIDDEN_STORE_H
#define PRELOAD_HIDDEN_STORE_H

#include <stdbool.h>

void note_store(const char *path);

bool is_hidden_store(const char *name);

/* For a folder that the job removes, having seen it empty. Follows no link. */
void remove_hidden_store(int folder_fd);

#endif
