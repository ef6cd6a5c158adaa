#ifndef PRELOAD_SANITIZERS_H
#define PRELOAD_SANITIZERS_H

#include <stdbool.h>

/* ThreadSanitizer and MemorySanitizer see this library's calls of libc, but not its atomics and system calls, and
 * would report faults that are none. In their programs the library only passes calls on. */
bool sanitizer_objects(void);

#endif
