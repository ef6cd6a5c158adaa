#include "copies.h"

#include <string.h>

bool looks_like_copy(const struct stat *status)
{
    /* One that was refreshed in place is writable. */
    if ((status->st_mode & ~S_IWUSR) != (S_IFREG | S_IRUSR) || !process_is(STAGED)) return false;
    for (uint32_t tier = 0; tier < job.head->tier_count && tier < MAX_TIERS; tier++)
        if (job.head->tiers[tier].device == status->st_dev) return true;
    return false;
}

static bool is_copy(uint32_t id, const struct stat *status)
{
    return id != NO_ENTRY && status->st_ino == index_entry(&job, id)->copy_inode;
}

static OWN_FRAME uint32_t identify_copy(int fd, const struct stat *status)
{
    char path[PATH_MAX];
    if (!looks_like_copy(status) || !index_has_table(&job) || !descriptor_path(fd, path)) return NO_ENTRY;
    uint32_t id = index_find_copy(&job, path);
    if (!is_copy(id, status)) {
        drop_deleted_mark(path);
        id = index_find_copy(&job, path);
    }
    return is_copy(id, status) ? id : NO_ENTRY;
}

uint32_t copy_behind(int fd, const struct stat *status)
{
    if (!looks_like_copy(status)) return NO_ENTRY;
    struct descriptor *known;
    uint32_t id = entry_of(fd);
    if (is_copy(id, status)) return id;
    id = identify_copy(fd, status);
    if (id != NO_ENTRY && (known = descriptor_to_note(fd))) {
        known->entry = id + 1;
        known->sharings = 0;
    }
    return id;
}

uint32_t copy_on(int fd)
{
    struct stat status;
    return process_is(STAGED) && stat_descriptor(fd, &status) ? copy_behind(fd, &status) : NO_ENTRY;
}

uint32_t copy_at(int folder, const char *path, const struct stat *status)
{
    if (!looks_like_copy(status)) return NO_ENTRY;
    int handle = KERNEL(openat, folder, path, O_PATH | O_CLOEXEC);
    if (handle < 0) return NO_ENTRY;
    uint32_t id = identify_copy(handle, status);
    KERNEL(close, handle);
    return id;
}

bool may_lead_to_descriptor(const char *path)
{
    return !strncmp(path, "/proc/", 6) || !strncmp(path, "/dev/fd/", 8) || !strncmp(path, "/dev/std", 8);
}

int source_behind_link(const char *path)
{
    struct stat status;
    if (!may_lead_to_descriptor(path) || !stat_path(AT_FDCWD, path, &status, 0)) return -1;
    uint32_t id = copy_at(AT_FDCWD, path, &status);
    return id == NO_ENTRY ? -1 : index_open_source(&job, id, O_PATH);
}
