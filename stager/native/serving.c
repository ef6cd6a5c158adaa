/* Giving a copy to a reader. */
#include "table.h"

/* Returns the status under which the copy was found current, or 0. */
static uint32_t current_status(struct index *index, uint32_t id, struct attributes *source_or_null)
{
    struct entry *entry = index_entry(index, id);
    uint32_t status = entry->status, epoch = index->head->epoch;
    if (state_of(status) != READY) return 0;

    struct attributes copied = entry->source, now;
    if (!is_object(index, id) && !is_same_here(index, id, &copied)) return 0;
    if (is_object(index, id)) {
        if (entry->checked != epoch) return 0; /* until Python has asked the store, and called index_object_seen */
    } else if (copied.device == ABSENT_DEVICE) {
        /* A file that the job has made under this name has an inode that no entry knows. */
        bool may_exist = index->head->job_changes || index->head->folder_moves;
        if (may_exist && !read_attributes(AT_FDCWD, index_source_path(index, id), AT_SYMLINK_NOFOLLOW, &now)) {
            retire_copy(index, id, status, WITHDRAWN);
            return 0;
        }
    } else if (entry->checked != epoch || index->head->check == CHECK_OPEN) {
        /* Forced, because a network file system's cached attributes can hide another node's write. */
        int error = inspect_source(index, index_source_path(index, id), AT_STATX_FORCE_SYNC, &now);
        if (error || !same_contents(&copied, &now) || copied.is_symlink != now.is_symlink) {
            retire_copy(index, id, status, CHANGED);
            return 0;
        }
        entry->checked = epoch;
    }
    if (source_or_null) *source_or_null = copied;
    return (entry->status | PINNED) == (status | PINNED) ? status : 0;
}

bool index_current(struct index *index, uint32_t id, struct attributes *source_or_null)
{
    return current_status(index, id, source_or_null);
}

void index_count(struct index *index, uint32_t id, bool hit)
{
    struct entry *entry = index_entry(index, id);
    if (hit) {
        index->head->hits++;
        index->head->tiers[entry->tier % MAX_TIERS].hits++;
    } else {
        index->head->misses[state_of(entry->status) % STATE_COUNT]++;
    }
    entry->opens++;
}

static int open_copy(struct index *index, uint32_t id, int flags, uint32_t status)
{
    char path[PATH_MAX];
    if (!index_copy_path(index, id, path)) return -1;
    int fd = KERNEL(openat, AT_FDCWD, path, flags);
    if (fd == -ENOENT || fd == -ENOTDIR || fd == -EIO) retire_copy(index, id, status, LOST);
    if (fd < 0) return -1;
    if ((index_entry(index, id)->status | PINNED) == (status | PINNED)) return fd;
    KERNEL(close, fd);
    return -1;
}

int index_open(struct index *index, uint32_t id, int flags, struct attributes *source_or_null)
{
    uint32_t status = demand_copy(index, id) ? current_status(index, id, source_or_null) : 0;
    int fd = status ? open_copy(index, id, flags, status) : -1;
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
    uint32_t status = demand_copy(index, id) ? current_status(index, id, NULL) : 0;
    int fd = status ? open_copy(index, id, O_RDONLY | O_CLOEXEC, status) : -1;
    if (fd < 0) return false;
    bool alone = status & PINNED || is_object(index, id) || !has_companions(fd);
    KERNEL(close, fd);

    uint32_t pinned = status | PINNED;
    if (!alone || (!atomic_compare_exchange_strong(&index_entry(index, id)->status, &status, pinned) && status != pinned))
        return false;
    index_count(index, id, true);
    return index_copy_path(index, id, path);
}
