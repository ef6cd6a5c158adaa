#include "rewrites.h"

#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "copies.h"
#include "rwlock.h"

_Atomic uint32_t rewrites_followed;

/* Up to this size, a writer that closes a file brings all of an open copy up to date. Larger ones are left to the
 * agent, or each close of a large file would read all of it. */
#define REFRESHED_AT_CLOSE (64 << 20)

static void replace(int fd, int source, bool cloexec)
{
    if (fd != source) KERNEL(dup3, source, fd, cloexec ? O_CLOEXEC : 0);
    else KERNEL(fcntl, fd, F_SETFD, cloexec ? FD_CLOEXEC : 0);
    struct descriptor *known = descriptor_to_note(fd);
    if (!known) return;
    drop_lock(known);
    known->seems_direct = false;
    if (known->other_name) *known->other_name = 0;
    known->entry = 0;
}

static bool closes_on_exec(int fd) { return KERNEL(fcntl, fd, F_GETFD) & FD_CLOEXEC; }

/* A process that has used up its descriptors gives the copy's own number to the source. */
static OWN_FRAME int open_in_place_of(int fd, uint32_t id)
{
    int source = open_source_of(fd, id, O_RDONLY);
    if (source != -EMFILE) return source;
    char copy[PATH_MAX];
    if (!descriptor_path(fd, copy)) return -1;
    KERNEL(close, fd);
    source = open_source_of(fd, id, O_RDONLY);
    return source >= 0 ? source : KERNEL(openat, AT_FDCWD, copy, O_RDONLY | O_CLOEXEC);
}

static void move_descriptor(int fd)
{
    long flags = KERNEL(fcntl, fd, F_GETFL), offset = descriptor_offset(fd);
    uint32_t id = flags < 0 || offset < 0 || flags & O_PATH ? NO_ENTRY : copy_on(fd);
    if (id == NO_ENTRY) return;
    /* Duplicates must go on sharing an offset. They also share this setting, which means nothing for a file. */
    int mark = 33 + fd % 31;
    KERNEL(fcntl, fd, F_SETSIG, mark);
    bool own_flag = closes_on_exec(fd);
    int source = open_in_place_of(fd, id);
    if (source < 0) {
        KERNEL(fcntl, fd, F_SETSIG, 0);
        return;
    }
    struct descriptor *known = known_descriptor(fd);
    KERNEL(fcntl, source, F_SETFL, flags | (known && known->seems_direct ? O_DIRECT : 0));
    KERNEL(lseek, source, offset, SEEK_SET);
    if (known && known->lock) KERNEL(flock, source, LOCK_SH | LOCK_NB);
    for (int other = 0; other < descriptor_limit; other++)
        if (other != fd && entry_of(other) == id && KERNEL(fcntl, other, F_GETSIG) == mark)
            replace(other, source, closes_on_exec(other));
    replace(fd, source, own_flag);
    if (source != fd) KERNEL(close, source);
}

static void move_mapping(const struct mapping *mapping)
{
    /* A writable mapping of a copy is private, and may hold the program's own changes. */
    uint32_t id = strncmp(mapping->access, "r--", 3) ? NO_ENTRY : index_find_copy(&job, mapping->path);
    const struct entry *entry = id == NO_ENTRY ? NULL : index_entry(&job, id);
    if (!entry || !(entry->status & WRITTEN) || mapping->inode != entry->copy_inode) return;
    int source = index_open_source(&job, id, O_RDONLY), sharing = mapping->access[3] == 's' ? MAP_SHARED : MAP_PRIVATE;
    if (source < 0) return;
    KERNEL(mmap, mapping->start, mapping->end - mapping->start, PROT_READ, sharing | MAP_FIXED, source, mapping->offset);
    KERNEL(close, source);
}

static void move_rewritten(int unused)
{
    (void)unused;
    uint32_t rewrites = job.head->rewrites;
    if (rewrites == rewrites_followed || !index_has_table(&job) || memory_is_borrowed()) return;
    for (int fd = 0; fd < descriptor_limit; fd++) {
        uint32_t id = entry_of(fd);
        if (id != NO_ENTRY && index_entry(&job, id)->status & WRITTEN && !is_shared(known_descriptor(fd))) move_descriptor(fd);
    }
    each_mapping(move_mapping);
    rewrites_followed = rewrites;
}

void leave_rewritten_copies(void) { with_write_lock(move_rewritten, 0); }

void leave_copy(int fd) { with_write_lock(move_descriptor, fd); }

static bool is_copy_of(uint32_t id, const struct stat *source)
{
    const struct attributes *known = id == NO_ENTRY ? NULL : &index_entry(&job, id)->source;
    return known && known->device == source->st_dev && known->inode == source->st_ino;
}

void leave_copies_of(const struct stat *source, bool shared_too)
{
    for (int fd = 0; fd < descriptor_limit; fd++)
        if (is_copy_of(entry_of(fd), source) && (shared_too || !is_shared(known_descriptor(fd)))) leave_copy(fd);
}

/* For a descriptor that stays on a copy whose source has changed. A source that is gone changes no more. */
static OWN_FRAME void read_through(int fd, uint32_t id, int64_t offset, size_t size)
{
    if (copy_on(fd) != id) {
        forget_descriptor(fd);
        return;
    }
    int source = open_source_of(fd, id, O_RDONLY);
    if (offset == AT_POSITION) offset = KERNEL(lseek, fd, 0L, SEEK_CUR);
    bool done = source >= 0 && offset >= 0 && index_refresh(&job, id, source, offset, size < WHOLE_FILE ? size : WHOLE_FILE);
    if (source >= 0) KERNEL(close, source);
    if (!done && source != -ENOENT) leave_copy(fd);
}

struct seat *begin_read(int fd, int64_t offset, size_t size)
{
    follow_rewrites();
    uint32_t id = entry_of(fd);
    if (id == NO_ENTRY) return NULL;
    struct entry *entry = index_entry(&job, id);
    known_descriptor(fd)->was_read = true;
    /* The agent checks open copies a little sooner, so this is for when it is dead or behind. */
    if (entry->check == CHECK_OPEN && !(entry->status & WRITTEN) && clock_ns(CLOCK_MONOTONIC_COARSE) > entry->due_ns) {
        index_check_open_copy(&job, id);
        follow_rewrites();
    }
    if (entry->status & WRITTEN && entry_of(fd) == id) read_through(fd, id, offset, size);
    return read_lock();
}

/* Closing any descriptor on a file drops the process's record locks on it, so the source is not opened again then. */
static void refresh_from(int fd, int64_t offset, int64_t length, bool is_closing)
{
    struct stat status;
    char link[DESCRIPTOR_LINK_SIZE];
    bool any = false;
    uint64_t probe = 0;
    if (!stat_descriptor(fd, &status)) return;
    bool is_readable = (KERNEL(fcntl, fd, F_GETFL) & (O_ACCMODE | O_DIRECT)) == O_RDWR;
    for (uint32_t id; (id = index_next_entry_of(&job, status.st_dev, status.st_ino, &probe)) != NO_ENTRY;) {
        uint32_t flags = index_entry(&job, id)->status;
        any |= (flags & STATE_MASK) == REMOVING;
        if ((flags & GONE && status.st_nlink) || !index_still_held(&job, id) || !index_is_source(&job, id, fd)) continue;
        any = true;
        if (length == WHOLE_FILE && status.st_size > REFRESHED_AT_CLOSE) continue;
        if (!is_readable && !is_closing && flags & RECORD_LOCKED) continue;
        int source = is_readable ? fd : KERNEL(openat, AT_FDCWD, descriptor_link(fd, link), O_RDONLY | O_CLOEXEC);
        if (source >= 0) index_refresh(&job, id, source, offset, length);
        if (source >= 0 && source != fd) KERNEL(close, source);
    }
    if (!any) known_descriptor(fd)->writes_source = false;
}

static bool writes_source(int fd)
{
    struct descriptor *known = known_descriptor(fd);
    return known && known->writes_source && !memory_is_borrowed();
}

void write_through(int fd, int64_t offset, int64_t count)
{
    if (count < 0 || !writes_source(fd)) return;
    if (offset == AT_POSITION) offset = KERNEL(lseek, fd, 0L, SEEK_CUR) - count;
    if (offset >= 0) refresh_from(fd, offset, count, false);
}

void finish_writing(int fd)
{
    if (writes_source(fd)) refresh_from(fd, 0, WHOLE_FILE, true);
}

void sync_writing(int fd)
{
    if (writes_source(fd)) refresh_from(fd, 0, WHOLE_FILE, false);
}

void refresh_copies_of(const struct stat *status)
{
    uint64_t probe = 0;
    for (uint32_t id; (id = index_next_entry_of(&job, status->st_dev, status->st_ino, &probe)) != NO_ENTRY;) {
        bool is_needed = !(index_entry(&job, id)->status & RECORD_LOCKED) && index_still_held(&job, id);
        int source = is_needed ? index_open_source(&job, id, O_RDONLY) : -1;
        if (source < 0) continue;
        index_refresh(&job, id, source, 0, WHOLE_FILE);
        KERNEL(close, source);
    }
}
