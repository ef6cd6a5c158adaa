/* Copies that the job has open or mapped, and how they follow their sources.
 *
 * A process moves to the source when it can. It cannot while it makes no call, nor with a descriptor whose offset it
 * shares with another process. So a copy that is still open is also refreshed in place, as a page cache would be.
 */
#include <dirent.h>
#include <sys/resource.h>

#include "table.h"

#define BLOCK (256 << 10)
#define PAGE 4096

OWN_FRAME bool index_still_held(struct index *index, uint32_t id)
{
    struct entry *entry = index_entry(index, id);
    char path[PATH_MAX];
    uint32_t status = entry->status;
    if (!(status & HELD)) return false;
    held_path(index, id, path);
    if (state_of(status) == REMOVING || copy_is_open(index, path)) return true;
    /* Whoever gets the entry removes the copy, and only then may another be made. */
    if (!atomic_compare_exchange_strong(&entry->status, &status, (status & ~(STATE_MASK | HELD)) | REMOVING))
        return entry->status & HELD;
    KERNEL(unlinkat, AT_FDCWD, path, 0);
    release_copy(index, id, state_of(status));
    return false;
}

bool index_is_source(struct index *index, uint32_t id, int fd)
{
    const struct entry *entry = index_entry(index, id);
    struct attributes found;
    if (read_attributes(fd, "", AT_EMPTY_PATH | coherent_stat(entry->file_system), &found)) return false;
    if (found.device != entry->source.device || found.inode != entry->source.inode) return false;
    uint64_t birth = entry->birth ? birth_of(fd, "", &found, entry->file_system) : 0;
    return !birth || birth == entry->birth;
}

struct wanted {
    struct index *index;
    uint32_t id;
    int flags, error;
};

static int open_if_source(const char *path, void *context)
{
    struct wanted *wanted = context;
    const struct attributes *source = &index_entry(wanted->index, wanted->id)->source;
    struct stat status;
    /* Look first: the name may be a FIFO's by now. */
    if (!stat_path(AT_FDCWD, path, &status, 0) || !S_ISREG(status.st_mode) || status.st_ino != source->inode) return -1;
    int fd = KERNEL(openat, AT_FDCWD, path, wanted->flags | O_CLOEXEC);
    if (fd < 0) wanted->error = fd;
    if (fd < 0 || index_is_source(wanted->index, wanted->id, fd)) return fd;
    KERNEL(close, fd);
    return -1;
}

int index_open_source(struct index *index, uint32_t id, int flags)
{
    struct wanted wanted = {index, id, flags, -ENOENT};
    const struct entry *entry = index_entry(index, id);
    const char *path = index_source_path(index, id);
    if (entry->status & GONE) return -ENOENT;
    int fd = open_if_source(path, &wanted);
    if (fd < 0) fd = try_later_names(index, path, entry->source.inode, open_if_source, &wanted);
    return fd < 0 ? wanted.error : fd;
}

int index_open_source_as(struct index *index, uint32_t id, const char *path, int flags)
{
    int fd = index_entry(index, id)->status & GONE ? -1 : open_if_source(path, &(struct wanted){index, id, flags, 0});
    return fd >= 0 ? fd : index_open_source(index, id, flags);
}

/* A rename that the job did not make is in no journal. Most stay in their folder, as when a log is rotated. */
static OWN_FRAME void search_folder(struct index *index, uint32_t id)
{
    const char *path = index_source_path(index, id);
    char *listing = map_memory(BLOCK);
    if (!listing) return;
    memcpy(listing, path, strnlen(path, PATH_MAX) - strlen(base_name(path)));
    int folder = KERNEL(openat, AT_FDCWD, listing, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (long size; folder >= 0 && (size = KERNEL(getdents64, folder, listing, BLOCK)) > 0;) {
        for (char *at = listing; at < listing + size; at += ((struct dirent64 *)at)->d_reclen)
            if (((struct dirent64 *)at)->d_ino == index_entry(index, id)->source.inode)
                journal_name(index, folder, ((struct dirent64 *)at)->d_name);
    }
    if (folder >= 0) KERNEL(close, folder);
    unmap_memory(listing, BLOCK);
}

static int find_source(struct index *index, uint32_t id, int flags)
{
    struct entry *entry = index_entry(index, id);
    int fd = index_open_source(index, id, flags);
    if (fd != -ENOENT || atomic_fetch_or(&entry->status, SEARCHED) & (SEARCHED | GONE)) return fd;
    search_folder(index, id);
    if ((fd = index_open_source(index, id, flags)) >= 0) entry->status &= ~SEARCHED;
    return fd;
}

void index_check_open_copy(struct index *index, uint32_t id)
{
    struct entry *entry = index_entry(index, id);
    uint32_t status = entry->status;
    int64_t started = clock_ns(CLOCK_MONOTONIC);
    if (entry->source.device == ABSENT_DEVICE || is_object(index, id)) return;
    if (state_of(status) == READY && matches_source(index, id, status)) return;
    struct attributes now;
    int source = find_source(index, id, O_PATH);
    if (source >= 0) {
        if (!read_attributes(source, "", AT_EMPTY_PATH, &now) && !same_version(VERSION_OF(&now), VERSION_OF(&entry->source)))
            mark_written(index, id);
        KERNEL(close, source);
    }
    if (!(entry->status & WRITTEN)) entry->due_ns = started + CHECK_INTERVAL_NS;
}

static OWN_FRAME int open_to_refresh(struct index *index, uint32_t id)
{
    char path[PATH_MAX];
    held_path(index, id, path);
    /* The mode also tells the node cache, whose file this may be, that the contents have changed. */
    KERNEL(fchmodat, AT_FDCWD, path, 0600);
    return KERNEL(openat, AT_FDCWD, path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
}

/* Makes these bytes of the copy the source's. Only pages that differ are written, so holes stay holes. */
static bool refresh_block(int copy, int source, int64_t offset, int64_t length, char *old)
{
    char *new = old + BLOCK;
    long had = KERNEL(pread64, copy, old, length, offset), got = KERNEL(pread64, source, new, length, offset);
    for (long at = 0; had >= 0 && at < got; at += PAGE) {
        long size = got - at < PAGE ? got - at : PAGE;
        bool differs = at + size > had || memcmp(old + at, new + at, size);
        if (differs && KERNEL(pwrite64, copy, new + at, size, offset + at) != size) return false;
    }
    return had >= 0 && got >= 0;
}

static bool refresh_range(struct entry *entry, int copy, int source, int64_t start, int64_t end, char *buffers)
{
    /* No lock keeps others from refreshing too. If one began meanwhile, what was just written may be the older bytes. */
    for (int64_t at = start, tries = 0; at < end;) {
        uint32_t begun = entry->refreshes;
        if (!refresh_block(copy, source, at, end - at < BLOCK ? end - at : BLOCK, buffers)) return false;
        if (entry->refreshes == begun || tries++ == 3) at += BLOCK, tries = 0;
    }
    return true;
}

/* What a copy grows by is charged like a new one. */
static bool may_grow(struct index *index, struct entry *entry, int64_t size)
{
    struct tier *tier = &index->head->tiers[entry->tier % MAX_TIERS];
    int64_t more = size - entry->charged;
    if (more > 0 && !take(&tier->bytes, more, tier->byte_limit)) return false;
    entry->charged += more > 0 ? more : 0;
    return true;
}

static bool refresh(struct index *index, uint32_t id, int source, int64_t offset, int64_t length, bool is_agent)
{
    struct entry *entry = index_entry(index, id);
    struct attributes now;
    struct rlimit limit; /* a write past it would kill the process */
    bool is_whole = !offset && length == WHOLE_FILE;
    if (is_whole) write_back(source);
    if (read_attributes(source, "", AT_EMPTY_PATH, &now)) return false;
    struct version version = VERSION_OF(&now);
    if (entry->refreshed == version_hash(version)) return true;
    if (KERNEL(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) || limit.rlim_cur < (uint64_t)now.size) return false;
    bool is_settled = !unsettled_ns(version, entry->file_system);

    int copy = open_to_refresh(index, id);
    char *buffers = copy < 0 ? NULL : map_memory(2 * BLOCK);
    /* The source's size is taken last, or a copy that another process has just grown would look too long. */
    int64_t size = KERNEL(lseek, copy, 0L, SEEK_END);
    read_attributes(source, "", AT_EMPTY_PATH, &now);
    int64_t end = size < now.size ? size : now.size;
    if (offset < end && length < end - offset) end = offset + length;
    entry->refreshes++;
    bool done = buffers && refresh_range(entry, copy, source, offset, end, buffers);
    /* It grows only by its bytes, in order, or a reader would find zeros. The agent never shrinks a mapped one: after
     * the source had grown again, the mapping would fault until the next refresh. */
    if (done && size < now.size)
        done = may_grow(index, entry, now.size) && refresh_range(entry, copy, source, size, now.size, buffers);
    else if (done && size > now.size && !(is_agent && entry->status & MAPPED))
        done = !KERNEL(ftruncate, copy, now.size);
    if (done) {
        int errno_before = errno;
        set_modification_time(copy, now.mtime_ns);
        errno = errno_before;
        if (is_whole) entry->refreshed = is_settled ? version_hash(version) : 0;
    }
    unmap_memory(buffers, 2 * BLOCK);
    if (copy >= 0) KERNEL(close, copy);
    return done;
}

bool index_refresh(struct index *index, uint32_t id, int source, int64_t offset, int64_t length)
{
    return refresh(index, id, source, offset, length, false);
}

static bool is_open_or_held(struct index *index, uint32_t id)
{
    char path[PATH_MAX];
    uint32_t status = index_entry(index, id)->status;
    if (state_of(status) != READY) return state_of(status) == REMOVING || index_still_held(index, id);
    return (index_copy_path(index, id, path) && copy_is_open(index, path)) || index_entry(index, id)->status != status;
}

/* For the agent: the next entry from `id` on whose copy is open, and is soon to be checked or needs refreshing. */
INDEX_API uint32_t index_next_to_follow(struct index *index, uint32_t id)
{
    int64_t now = clock_ns(CLOCK_MONOTONIC), soon = now + CHECK_INTERVAL_NS * 2 / 3;
    for (; id < index->head->entry_count; id++) {
        _Atomic uint64_t *word = opened_word(index, id);
        if (!*word) id |= 63;
        if (!(*word & 1ull << id % 64)) continue;
        const struct entry *entry = index_entry(index, id);
        bool is_checked = entry->check == CHECK_OPEN;
        bool is_due = entry->status & WRITTEN ? entry->due_ns < now : is_checked && entry->due_ns < soon;
        if (is_checked && !is_due && !(entry->status & HELD)) continue;
        *word &= ~(1ull << id % 64); /* first, since others lock and then set it */
        if (!(is_checked || entry->status & HELD) || !is_open_or_held(index, id)) continue;
        note_opened(index, id);
        if (is_due) return id;
    }
    return NO_ENTRY;
}

static void follow(struct index *index, uint32_t id)
{
    struct entry *entry = index_entry(index, id);
    if (!(entry->status & WRITTEN)) index_check_open_copy(index, id);
    if ((entry->status & (WRITTEN | HELD)) != (WRITTEN | HELD)) return;
    int64_t started = clock_ns(CLOCK_MONOTONIC);
    int source = find_source(index, id, O_RDONLY);
    if (source >= 0) {
        refresh(index, id, source, 0, WHOLE_FILE, true);
        KERNEL(close, source);
    }
    /* A large file that is written all the time must not be read all the time. */
    entry->due_ns = started + CHECK_INTERVAL_NS / 2 + 10 * (clock_ns(CLOCK_MONOTONIC) - started);
}

INDEX_API void index_follow(struct index *index, uint32_t id)
{
    struct entry *entry = index_entry(index, id);
    entry->source_users++; /* a source that is GONE is not opened */
    follow(index, id);
    end_source_use(entry);
}
