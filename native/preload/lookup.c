#include "lookup.h"

#include <string.h>

#define LONGEST_KEPT 256

/* Asking /proc for a folder's path costs as much as an open. The answer that is kept only ever rules files out,
 * so if it is out of date, or a signal handler replaces it half-way, no more than a hit is lost. */
static _Thread_local struct {
    uint64_t device, inode;
    uint32_t folder_moves, length;
    char path[LONGEST_KEPT];
} last __attribute__((tls_model("initial-exec")));

static OWN_FRAME void keep_folder(int folder, const struct stat *status)
{
    char path[PATH_MAX];
    last.device = status->st_dev;
    last.inode = status->st_ino;
    last.folder_moves = job.head->folder_moves;
    size_t length = descriptor_path(folder, path);
    last.length = length = length < LONGEST_KEPT ? length : 0;
    memcpy(last.path, path, length);
}

static OWN_FRAME bool is_ruled_out(int folder, const char *path)
{
    struct stat status;
    if (strlen(path) > NAME_MAX || !stat_descriptor(folder, &status)) return false;
    if (last.device != status.st_dev || last.inode != status.st_ino || last.folder_moves != job.head->folder_moves)
        keep_folder(folder, &status);
    char whole[LONGEST_KEPT + NAME_MAX + 2];
    size_t length = last.length;
    strcpy(stpcpy(mempcpy(whole, last.path, length), "/"), path);
    return length && index_find(&job, AT_FDCWD, whole) == NO_ENTRY;
}

uint32_t find_entry(int folder, const char *path)
{
    return folder >= 0 && *path != '/' && is_ruled_out(folder, path) ? NO_ENTRY : index_find(&job, folder, path);
}
