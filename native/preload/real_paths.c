/* libc resolves links without the wrappers, so it would give the hidden name behind a stub of the job's outputs. */
#include <string.h>

#include "outputs.h"

#define MOST_LINKS 40

static char *resolve(const char *path, char *resolved);

WRAP(char *, realpath, (const char *path, char *resolved)) { return resolve(path, resolved); }
WRAP(char *, canonicalize_file_name, (const char *path)) { return resolve(path, NULL); }

WRAP(char *, __realpath_chk, (const char *path, char *resolved, size_t size))
{
    return size < PATH_MAX ? NEXT(__realpath_chk)(path, resolved, size) : resolve(path, resolved);
}

/* Follows links as far as the stub, and resolves its folder. */
static OWN_FRAME void name_stub(const char *path, char resolved[PATH_MAX])
{
    char link[PATH_MAX], target[PATH_MAX];
    if (strlen(path) >= PATH_MAX) return;
    strcpy(link, path);
    for (int links = 0; links < MOST_LINKS; links++) {
        long length = KERNEL(readlinkat, AT_FDCWD, link, target, PATH_MAX - 1L);
        if (length < 0) return;
        target[length] = 0;
        char *name = basename(link);
        if (is_stub_target(target, length)) {
            char own_name[NAME_MAX + 2] = "/";
            strcat(own_name, name); /* which the kernel has just accepted */
            strcpy(name, ".");
            if (NEXT(realpath)(link, target) && strlen(target) + strlen(own_name) < PATH_MAX)
                strcpy(stpcpy(resolved, target), own_name);
            return;
        }
        if (*target == '/') name = link;
        if (name - link + length >= PATH_MAX) return;
        strcpy(name, target);
    }
}

/* The version of realpath that a look-up by name finds may be the oldest, which allocates nothing. */
static OWN_FRAME char *resolve_and_allocate(const char *path)
{
    char resolved[PATH_MAX];
    return resolve(path, resolved) ? strdup(resolved) : NULL;
}

static char *resolve(const char *path, char *resolved)
{
    if (!resolved) return resolve_and_allocate(path);
    if (!REACHING(AT_FDCWD, path, NULL, NEXT(realpath)(path, resolved))) return NULL;
    if (is_stub_target(resolved, strlen(resolved))) name_stub(path, resolved);
    return resolved;
}
