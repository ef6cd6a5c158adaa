#include "copies.h"

#include <string.h>

#include "moves.h"

bool looks_like_copy(const struct stat *status)
{
    if (status->st_mode != (S_IFREG | S_IRUSR) || !process_is(STAGED)) return false;
    for (uint32_t tier = 0; tier < job.head->tier_count && tier < MAX_TIERS; tier++)
        if (job.head->tiers[tier].device == status->st_dev) return true;
    return false;
}

static bool is_source(uint32_t id, const struct stat *status)
{
    const struct attributes *source = &index_entry(&job, id)->source;
    return status->st_dev == source->device && status->st_ino == source->inode;
}

/* An older copy of a file that has been copied again is not what the entry describes. */
static bool is_copy(uint32_t id, const struct stat *status)
{
    if (id == NO_ENTRY || is_source(id, status)) return false;
    const struct attributes *source = &index_entry(&job, id)->source;
    return status->st_size == source->size &&
           status->st_mtim.tv_sec * 1000000000ULL + status->st_mtim.tv_nsec == (uint64_t)source->mtime_ns;
}

OWN_FRAME uint32_t identify_copy(int fd, const struct stat *status)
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
    struct descriptor *known = known_descriptor(fd);
    uint32_t id = known ? known->entry - 1 : NO_ENTRY;
    if (is_copy(id, status)) return id;
    id = identify_copy(fd, status);
    if (id != NO_ENTRY && (known = descriptor_to_note(fd)) && !known->companion) known->entry = id + 1;
    return id;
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
    return id == NO_ENTRY ? -1 : open_source(id, O_PATH);
}

struct wanted {
    uint32_t id;
    int flags;
};

static int open_if_source(const char *path, void *context)
{
    const struct wanted *wanted = context;
    struct stat status;
    /* Look first: the name may be a FIFO's by now. */
    if (!stat_path(AT_FDCWD, path, &status, 0) || !S_ISREG(status.st_mode) || !is_source(wanted->id, &status))
        return -1;
    int fd = KERNEL(openat, AT_FDCWD, path, wanted->flags | O_CLOEXEC);
    if (fd < 0 || (stat_descriptor(fd, &status) && is_source(wanted->id, &status))) return fd;
    KERNEL(close, fd);
    return -1;
}

int open_source(uint32_t id, int flags)
{
    struct wanted wanted = {id, flags};
    const char *path = index_source_path(&job, id);
    bool has_name = !(index_entry(&job, id)->status & GONE);
    int fd = has_name ? open_if_source(path, &wanted) : -1;
    for (int other = 0; fd < 0 && other < descriptor_limit; other++) {
        struct descriptor *known = known_descriptor(other);
        char link[DESCRIPTOR_LINK_SIZE];
        if (known && known->entry == id + 1 && known->companion)
            fd = open_if_source(descriptor_link(known->companion, link), &wanted);
    }
    if (fd >= 0 || !has_name) return fd;
    return try_later_names(path, index_entry(&job, id)->source.inode, open_if_source, &wanted);
}

int checked_companion(struct descriptor *known)
{
    struct stat status;
    int companion = known->companion;
    uint32_t id = known->entry - 1;
    return companion && id != NO_ENTRY && stat_descriptor(companion, &status) && is_source(id, &status) ? companion
                                                                                                        : -1;
}

void close_companion(struct descriptor *known)
{
    int companion = checked_companion(known);
    if (known->companion && atomic_exchange(&known->companion, 0) == companion) KERNEL(close, companion);
}

int companion_of(int fd, uint32_t id)
{
    struct descriptor *known = descriptor_to_note(fd);
    if (!known) return open_source(id, O_RDONLY); /* in a child of vfork, whose exec will close it */
    if (known->entry != id + 1) {
        close_companion(known);
        known->entry = id + 1;
    }
    int before = known->companion, companion = checked_companion(known);
    if (companion >= 0) return companion;
    /* It keeps the number that it gets: moving it means a close, which would drop the process's record locks. */
    companion = open_source(id, O_RDONLY);
    if (companion >= 0 && companion < FIRST_COMPANION) {
        int standard_stream = companion;
        companion = KERNEL(fcntl, standard_stream, F_DUPFD_CLOEXEC, FIRST_COMPANION);
        KERNEL(close, standard_stream);
    }
    if (companion < 0 || atomic_compare_exchange_strong(&known->companion, &before, companion)) return companion;
    KERNEL(close, companion);
    return checked_companion(known);
}

int source_descriptor(int fd)
{
    struct stat status;
    uint32_t id = process_is(STAGED) && stat_descriptor(fd, &status) ? copy_behind(fd, &status) : NO_ENTRY;
    if (id == NO_ENTRY) return fd;
    int companion = companion_of(fd, id);
    return companion < 0 ? -ESTALE : companion;
}

void hold_source(const struct stat *source)
{
    for (int fd = 0; fd < descriptor_limit; fd++) {
        struct descriptor *known = known_descriptor(fd);
        uint32_t id = known ? known->entry - 1 : NO_ENTRY;
        if (id != NO_ENTRY && is_source(id, source)) source_descriptor(fd);
    }
}
