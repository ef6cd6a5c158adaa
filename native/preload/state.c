/* What every other file of the library knows of this process. process.c sets it up. */
#include "process.h"

_Atomic unsigned process_roles;
struct index job;
pid_t memory_owner;

bool memory_is_borrowed(void) { return getpid() != memory_owner; }
