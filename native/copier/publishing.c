/* A copy's way into the mirror: space is reserved, it is written aside, and a rename makes it appear whole. */
#include <stdio.h>
#include <sys/vfs.h>

#include "cache.h"

static struct tier *tier_of(struct copy *copy) { return &copy->index->head->tiers[copy->entry->tier]; }

static bool reserve(struct tier *tier, int64_t bytes)
{
    if (!take(&tier->bytes, bytes, tier->byte_limit)) return false;
    if (take(&tier->inodes, 1, tier->inode_limit)) return true;
    tier->bytes -= bytes;
    return false;
}

static void release(struct tier *tier, int64_t bytes)
{
    tier->bytes -= bytes;
    tier->inodes--;
}

static int64_t whole_blocks(const struct tier *tier, int64_t bytes)
{
    return (bytes + tier->block_size - 1) / tier->block_size * tier->block_size;
}

bool copy_claim(struct copy *copy, struct index *index, uint32_t id)
{
    *copy = (struct copy){.index = index, .entry = index_entry(index, id), .id = id, .generation = index->head->generation, .fd = -1};
    if (index_still_held(index, id)) return false; /* its readers know their source by the entry */
    uint32_t status = copy->entry->status;
    enum state state = state_of(status);
    if (state == COPYING || state == READY || state == REMOVING || state == INVALIDATED || status & HELD) return false;
    copy->was_unsettled = state == UNSETTLED;
    uint32_t claimed = (status & ~(STATE_MASK | WRITTEN | TOLD | GONE | SEARCHED)) + NEXT_COPY + COPYING;
    return atomic_compare_exchange_strong(&copy->entry->status, &status, claimed);
}

enum state copy_abandon(struct copy *copy, enum state why, unsigned error)
{
    if (copy->fd >= 0 || copy->linked) {
        char incoming[PATH_MAX];
        incoming_path(copy->index, copy->id, incoming);
        unlink(incoming);
    }
    if (copy->fd >= 0) close(copy->fd);
    copy->entry->error = error;
    discard_copy(copy->index, copy->id, why);
    return why;
}

static enum state scratch_failed(struct copy *copy)
{
    return copy_abandon(copy, FAILED, errno | SCRATCH_ERROR);
}

/* Makes the missing folders above `path`, below the tier's own. Returns false with errno set, 0 for no space. */
static bool make_folders(struct tier *tier, char *path)
{
    char *slash = strrchr(path, '/');
    if (slash <= path + strlen(tier->folder)) return errno = ENOENT, false;
    if (!reserve(tier, tier->block_size)) return errno = 0, false;
    *slash = 0;
    bool made = !mkdir(path, 0700) || (errno == ENOENT && make_folders(tier, path) && !mkdir(path, 0700));
    *slash = '/';
    if (!made) release(tier, tier->block_size);
    return made || errno == EEXIST;
}

/* Folders come first, or the copies in flight would take their space. Other faults show when the copy is published. */
static bool folders_fit(struct copy *copy)
{
    char path[PATH_MAX];
    if (!index_copy_path(copy->index, copy->id, path)) return true;
    char *slash = strrchr(path, '/');
    *slash = 0;
    if (!access(path, F_OK)) return true;
    *slash = '/';
    /* Or each thread would reserve space for the same folders. */
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&one_at_a_time);
    bool fit = make_folders(tier_of(copy), path) || errno;
    pthread_mutex_unlock(&one_at_a_time);
    return fit;
}

enum state copy_reserve(struct copy *copy, const struct attributes *source, int64_t bytes)
{
    struct head *head = copy->index->head;
    enum state state = adopt_source(copy->index, copy->id, source);
    bool has_inode = !copy->unasked && source->device != ABSENT_DEVICE && source->device != OBJECT_DEVICE;
    if (state == READY && has_inode && is_copied_under_other_name(copy->index, copy->id)) state = OTHER_NAME;
    if (state != READY) return copy_abandon(copy, state, 0);

    for (unsigned tier = 0; tier < head->tier_count; tier++) {
        /* The extra bytes stand for the file's line in its folder. */
        int64_t charge = whole_blocks(&head->tiers[tier], bytes) + 2 * strlen(base_name(index_source_path(copy->index, copy->id))) + 16;
        if (!reserve(&head->tiers[tier], charge)) continue;
        copy->entry->tier = tier;
        copy->entry->charged = charge;
        if (folders_fit(copy)) return READY;
        copy->entry->charged = 0;
        release(&head->tiers[tier], charge);
    }
    return copy_abandon(copy, NO_SPACE, 0);
}

enum state copy_open(struct copy *copy)
{
    char incoming[PATH_MAX];
    incoming_path(copy->index, copy->id, incoming);
    copy->fd = open(incoming, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0400);
    return copy->fd < 0 ? scratch_failed(copy) : READY;
}

enum state copy_create(struct copy *copy, const struct attributes *source, int64_t bytes)
{
    enum state state = copy_reserve(copy, source, bytes);
    return state == READY ? copy_open(copy) : state;
}

/* Asked at each write, since other jobs fill the disk faster than the agent lowers the tier's limit. */
static bool leaves_reserve(struct copy *copy, int64_t length)
{
    struct statfs disk;
    int64_t reserve = tier_of(copy)->reserve;
    return !reserve || fstatfs(copy->fd, &disk) || (int64_t)(disk.f_bavail * disk.f_frsize) - length >= reserve;
}

enum state copy_write(struct copy *copy, const char *data, size_t length, int64_t offset)
{
    if (copy->entry->status & SPOILT) return copy_abandon(copy, INVALIDATED, 0);
    if (!leaves_reserve(copy, length)) return copy_abandon(copy, NO_SPACE, 0);
    struct tier *tier = tier_of(copy);
    int64_t shortfall = (copy->filled += whole_blocks(tier, length)) - copy->entry->charged;
    if (shortfall > 0) { /* a compressed source looks smaller than it is */
        if (!take(&tier->bytes, shortfall, tier->byte_limit)) return copy_abandon(copy, NO_SPACE, 0);
        copy->entry->charged += shortfall;
    }
    for (ssize_t written; length; data += written, length -= written, offset += written)
        if ((written = pwrite(copy->fd, data, length, offset)) < 0) return scratch_failed(copy);
    copy->end = offset;
    return READY;
}

/* Fails as make_folders does. The window may remove a folder that it finds empty, even one just made. */
static bool move_into_place(struct tier *tier, const char *incoming, char *final)
{
    for (int tries = 0; rename(incoming, final); tries++) {
        if (errno != ENOENT || tries == 8) return false;
        if (!make_folders(tier, final) && errno != ENOENT) return false;
    }
    return true;
}

enum state copy_publish(struct copy *copy)
{
    struct entry *entry = copy->entry;
    struct head *head = copy->index->head;
    int64_t size = entry->source.size;
    if (!copy->linked &&
        ((copy->end != size && ftruncate(copy->fd, size)) || set_modification_time(copy->fd, entry->source.mtime_ns)))
        return scratch_failed(copy);

    char incoming[PATH_MAX], final[PATH_MAX];
    incoming_path(copy->index, copy->id, incoming);
    if (!index_copy_path(copy->index, copy->id, final)) return copy_abandon(copy, FAILED, ENAMETOOLONG);
    if (entry->status & SPOILT) return copy_abandon(copy, INVALIDATED, 0);
    struct stat made;
    if (copy->linked ? stat(incoming, &made) : fstat(copy->fd, &made)) return scratch_failed(copy);
    entry->copy_inode = made.st_ino;
    if (copy->cache) cache_store(copy->cache, copy, incoming);
    if (!move_into_place(tier_of(copy), incoming, final))
        return errno ? scratch_failed(copy) : copy_abandon(copy, NO_SPACE, 0);
    if (!copy->linked) close(copy->fd);
    copy->fd = -1;

    entry->error = 0;
    entry->checked = copy->generation;
    uint32_t status = entry->status & ~SPOILT;
    if (!atomic_compare_exchange_strong(&entry->status, &status, (status & ~STATE_MASK) | READY))
        return copy_abandon(copy, INVALIDATED, 0);
    head->ready_files++;
    head->ready_bytes += size;
    head->copied_files++;
    head->copied_bytes += size;
    return READY;
}
