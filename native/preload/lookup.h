#ifndef PRELOAD_LOOKUP_H
#define PRELOAD_LOOKUP_H

#include "process.h"

/* index_find, but quick also for a file that only shares its name with a planned one, as in train/ and test/. */
uint32_t find_entry(int folder, const char *path);

#endif
