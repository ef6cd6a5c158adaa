/* Giving a copy to a reader. */
#include "table.h"

#define SLOW_CHECK_NS 100000

static bool needs_check(const struct head *head, const struct entry *entry)
{
    return entry->check == CHECK_OPEN || entry->checked < (entry->check == CHECK_STEP ? head->generation : head->moved_generation);
}

/* Returns the status under which the copy was found current, or 0. */
static uint32_t current_status(struct index *index, uint32_t id, struct attributes *source_or_null)
{
    struct entry *entry = index_entry(index, id);
    uint32_t status = entry->status, generation = index->head->generation;
    if (state_of(status) != READY) return 0;

    struct attributes copied = entry->source, now;
    if (!is_object(index, id) && !is_same_here(index, id, &copied)) return 0;
    if (is_object(index, id)) {
        if (entry->checked != generation) return 0; /* until Python has asked the store, and called index_object_seen */
    } else if (copied.device == ABSENT_DEVICE) {
        /* A file that the job has made under this name has an inode that no entry knows. */
        bool may_exist = index->head->job_changes || index->head->folder_moves;
        if (may_exist && !read_attributes(AT_FDCWD, index_source_path(index, id), AT_SYMLINK_NOFOLLOW, &now)) {
            invalidate_copy(index, id, status, INVALIDATED);
            return 0;
        }
    } else if (needs_check(index->head, entry) && !matches_source(index, id, status)) {
        if (entry->status & HELD) index_check_open_copy(index, id); /* an earlier descriptor must not lag behind this open */
        return 0;
    }
    if (source_or_null) *source_or_null = copied;
    return is_same_copy(entry->status, status) ? status : 0;
}

bool index_current(struct index *index, uint32_t id, struct attributes *source_or_null)
{
    return current_status(index, id, source_or_null);
}

/* As current_status, for a reader, who waits while it runs. */
static uint32_t status_to_serve(struct index *index, uint32_t id)
{
    struct head *head = index->head;
    if (!demand_copy(index, id)) return 0;
    int64_t started = clock_ns(CLOCK_MONOTONIC);
    uint32_t status = current_status(index, id, NULL);
    int64_t taken = clock_ns(CLOCK_MONOTONIC) - started;
    if (taken > SLOW_CHECK_NS && (index_entry(index, id)->file_system & (FS_KNOWN | FS_LOCAL)) == FS_KNOWN) {
        head->check_ns += taken;
        head->slow_checks++;
        head->slowly_checked = id;
    }
    return status;
}

static OWN_FRAME int open_copy(struct index *index, uint32_t id, int flags, uint32_t status)
{
    char path[PATH_MAX];
    if (!index_copy_path(index, id, path)) return -1;
    int fd = KERNEL(openat, AT_FDCWD, path, flags);
    if (fd == -ENOENT || fd == -ENOTDIR) invalidate_copy(index, id, status, LOST);
    if (is_disk_error(-fd)) lose_copy(index, id, status, -fd);
    if (fd < 0) return -1;
    bool held = is_object(index, id) || hold_copy(index, id, fd);
    if (held && is_same_copy(index_entry(index, id)->status, status)) return fd;
    KERNEL(close, fd);
    return -1;
}

int index_reopen(struct index *index, uint32_t id, int flags)
{
    uint32_t status = status_to_serve(index, id);
    return status ? open_copy(index, id, flags, status) : -1;
}

int index_open(struct index *index, uint32_t id, int flags)
{
    int fd = index_reopen(index, id, flags);
    index_count(index, id, fd >= 0);
    return fd;
}

/* HDF5 and SQLite find their companion files beside the path that they were given. */
static bool has_companions(int fd)
{
    char start[16];
    if (KERNEL(pread64, fd, start, sizeof start, 0L) == sizeof start && !memcmp(start, "SQLite format 3", 16))
        return true;
    /* A user block, as in MATLAB's files, puts HDF5's signature at a power of two. */
    for (long offset = 0; KERNEL(pread64, fd, start, 8, offset) == 8; offset = offset ? offset * 2 : 512)
        if (!memcmp(start, "\211HDF\r\n\032\n", 8)) return true;
    return false;
}

bool index_pin(struct index *index, uint32_t id, char path[PATH_MAX])
{
    uint32_t status = status_to_serve(index, id);
    int fd = status ? open_copy(index, id, O_RDONLY | O_CLOEXEC, status) : -1;
    if (fd < 0) return false;
    bool alone = status & PINNED || is_object(index, id) || !has_companions(fd);
    KERNEL(close, fd);

    if (!alone || !is_same_copy(atomic_fetch_or(&index_entry(index, id)->status, PINNED), status)) return false;
    index_count(index, id, true);
    return index_copy_path(index, id, path);
}
