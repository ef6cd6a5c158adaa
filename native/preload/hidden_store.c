#include "hidden_store.h"

#include <ftw.h>
#include <string.h>

#include "libc.h"

static char store_name[NAME_MAX + 1];

void note_store(const char *path)
{
    const char *name = strrchr(path, '/');
    if (name && name[1] == '.' && strlen(name) <= sizeof store_name) strcpy(store_name, name + 1);
}

bool is_hidden_store(const char *name) { return *store_name && !strcmp(name, store_name); }

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)place;
    KERNEL(unlinkat, AT_FDCWD, path, kind == FTW_DP ? AT_REMOVEDIR : 0);
    return 0;
}

void remove_hidden_store(int folder_fd)
{
    char link[DESCRIPTOR_LINK_SIZE], path[sizeof link + sizeof store_name];
    strcpy(stpcpy(stpcpy(path, descriptor_link(folder_fd, link)), "/"), store_name);
    nftw(path, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}
