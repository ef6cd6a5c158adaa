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

/* A file system that has shut down refuses even fstat, but the kernel still knows the name. */
static OWN_FRAME uint32_t copy_by_name(int fd)
{
    char path[PATH_MAX];
    if (!descriptor_path(fd, path)) return NO_ENTRY;
    drop_deleted_mark(path);
    return index_find_copy(&job, path);
}

static uint32_t note_copy(int fd, uint32_t id)
{
    struct descriptor *known = id == NO_ENTRY || id == entry_of(fd) ? NULL : descriptor_to_note(fd);
    if (known) {
        known->entry = id + 1;
        known->sharings = 0;
    }
    return id;
}

uint32_t copy_behind(int fd, const struct stat *status)
{
    if (!looks_like_copy(status)) return NO_ENTRY;
    uint32_t id = entry_of(fd);
    return is_copy(id, status) ? id : note_copy(fd, identify_copy(fd, status));
}

uint32_t copy_on(int fd)
{
    struct stat status;
    if (!process_is(STAGED)) return NO_ENTRY;
    int error = -KERNEL(fstat, fd, &status);
    return !error ? copy_behind(fd, &status) : is_disk_error(error) ? note_copy(fd, copy_by_name(fd)) : NO_ENTRY;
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

int open_source_of(int fd, uint32_t id, int flags)
{
    const char *name = entry_of(fd) == id ? known_descriptor(fd)->other_name : NULL;
    return name && *name ? index_open_source_as(&job, id, name, flags) : index_open_source(&job, id, flags);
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
    unsigned fd = 0; /* which is also right for /dev/stdin */
    for (const char *digit = strrchr(path, '/') + 1; *digit >= '0' && *digit <= '9'; digit++) fd = fd * 10 + (*digit - '0');
    return id == NO_ENTRY ? -1 : open_source_of(fd, id, O_PATH);
}
