/* NFS and FUSE keep a removed file under a hidden name while it is open. FUSE learns of a close only after the call has
 * returned, and the agent may have a file open that is in no plan, to warm it. */
#ifndef PRELOAD_PLACEHOLDERS_H
#define PRELOAD_PLACEHOLDERS_H

#include <stdbool.h>

/* Call when a folder would not go for not being empty. Waits briefly while it holds only such names, and
 * removes the hidden store from it. True if it is empty now. */
bool placeholders_went(int folder, const char *path);

#endif
