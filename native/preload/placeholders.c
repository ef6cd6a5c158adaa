#include "placeholders.h"

#include <dirent.h>
#include <string.h>

#include "hidden_store.h"
#include "kernel.h"

#define LOOKS 50
#define PAUSE_MS 20

enum contents { NOTHING, PLACEHOLDERS, OTHER_NAMES };

static enum contents contents_of(int folder, const char *path)
{
    int fd = KERNEL(openat, folder, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return OTHER_NAMES;
    _Alignas(struct dirent64) char listing[512];
    enum contents contents = NOTHING;
    bool has_store = false;
    for (long size; contents != OTHER_NAMES && (size = KERNEL(getdents64, fd, listing, sizeof listing)) > 0;) {
        for (char *at = listing; contents != OTHER_NAMES && at < listing + size; at += ((struct dirent64 *)at)->d_reclen) {
            const char *name = ((struct dirent64 *)at)->d_name;
            has_store |= is_hidden_store(name);
            if (is_hidden_store(name) || !strncmp(name, ".nfs", 4) || !strncmp(name, ".fuse_hidden", 12)) contents = PLACEHOLDERS;
            else if (strcmp(name, ".") && strcmp(name, "..")) contents = OTHER_NAMES;
        }
    }
    if (has_store && contents == PLACEHOLDERS) remove_hidden_store(fd); /* at each look, as the copier may add to it */
    KERNEL(close, fd);
    return contents;
}

bool placeholders_went(int folder, const char *path)
{
    enum contents contents;
    for (int looks = 1; (contents = contents_of(folder, path)) == PLACEHOLDERS && looks < LOOKS; looks++) sleep_ms(PAUSE_MS);
    return contents == NOTHING;
}
