#ifndef PRELOAD_OBSERVER_H
#define PRELOAD_OBSERVER_H

/* A staged process has opened `path` to read it. */
void observe_open(const char *path);

#endif
