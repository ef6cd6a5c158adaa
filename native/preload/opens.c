/* Every way to open a file. Reading goes to the copy if there is one; writing invalidates it. */
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "changes.h"
#include "copies.h"
#include "direct.h"
#include "lookup.h"
#include "observer.h"
#include "outputs.h"
#include "recorder.h"
#include "rewrites.h"
#include "rwlock.h"
#include "shared_storage.h"
#include "table.h"

/* The next library must be given `path` from here. */
struct opening {
    int folder, flags;
    const char *path;
    uint32_t id;
    int copy, handle;
    int64_t started, requested; /* on the recorder's clock, and on the summary's */
    uint32_t sharings; /* from before the open: another thread may fork meanwhile */
    char link[DESCRIPTOR_LINK_SIZE];
    bool source_first, by_other_name, seems_direct;
};

static bool writes(int flags) { return !(flags & O_PATH) && ((flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC); }

/* Whether the outcome depends on more than the source's bytes, so that only the source can decide it. */
static bool needs_source(uint32_t id, int flags)
{
    struct attributes source;
    if (flags & (O_DIRECT | O_CREAT)) return true;
    if (!(flags & (O_NOFOLLOW | O_NOATIME))) return false;
    return !index_current(&job, id, &source) || (flags & O_NOFOLLOW && source.is_symlink) ||
           (flags & O_NOATIME && source.uid != geteuid());
}

/* `source` is the descriptor that the open has given, or -1. */
static bool try_copy_of_file(struct opening *opening, int source)
{
    struct found_file found;
    if (index_find_file(&job, source, opening->folder, opening->path, opening->flags, &found) == NO_ENTRY) return false;
    opening->by_other_name = opening->id != found.id;
    opening->id = found.id;
    int flags = opening->flags & ~(O_DIRECT | O_CREAT);
    opening->copy = THEN_UNLOCK(read_lock(), index_open_found(&job, &found, flags));
    return true;
}

static void try_copy(struct opening *opening)
{
    if (!opening->path || !process_is(STAGED) || writes(opening->flags) || opening->flags & (O_PATH | O_DIRECTORY))
        return;
    opening->id = find_entry(opening->folder, opening->path); /* which may wait for the table */
    if (opening->id == NO_ENTRY && !index_is_complete(&job)) index_note_early_open(&job, opening->folder, opening->path);
    if (!index_has_table(&job)) return;
    /* A path that stager.resolve gave out may be opened much later. Its hit is counted already. */
    bool is_resolved = opening->id == NO_ENTRY;
    if (is_resolved) opening->id = index_find_copy(&job, opening->path);
    if (opening->id == NO_ENTRY || (index_entry(&job, opening->id)->status & STATE_MASK) == OTHER_NAME) {
        bool looks_up = !(opening->flags & (O_DIRECT | O_CREAT | O_NOATIME)) &&
                        (opening->id != NO_ENTRY || index_expects_other_name(opening->path));
        if (looks_up && try_copy_of_file(opening, -1)) index_count(&job, opening->id, opening->copy >= 0);
        else opening->source_first = !may_lead_to_descriptor(opening->path);
    } else if (needs_source(opening->id, opening->flags)) {
        opening->source_first = !is_resolved;
    } else {
        opening->copy = THEN_UNLOCK(read_lock(), index_reopen(&job, opening->id, opening->flags));
        if (!is_resolved) index_count(&job, opening->id, opening->copy >= 0);
    }
}

static void take_place_of(struct opening *opening, int fd)
{
    if (opening->copy < 0) return;
    bool replaced = fd >= 0 && KERNEL(dup3, opening->copy, fd, opening->flags & O_CLOEXEC) >= 0;
    KERNEL(close, opening->copy);
    opening->copy = replaced ? fd : -1;
}

/* The source has decided that the open succeeds, and which file it is. Its copy may still serve the reads. */
static void try_copy_after_source(struct opening *opening, int fd, struct stat *status)
{
    if (opening->id == NO_ENTRY && stat_opened(fd, status) &&
        entry_with_copy(&job, status->st_dev, status->st_ino) == NO_ENTRY)
        return;
    if (!try_copy_of_file(opening, fd) && opening->id == NO_ENTRY) return;
    struct entry *entry = index_entry(&job, opening->id);
    bool has_copy = opening->copy >= 0, creates = opening->flags & O_CREAT; /* as lock files are opened */
    enum directness directness = has_copy && opening->flags & O_DIRECT ? match_directness(fd, opening->copy, entry) : DIRECT;
    take_place_of(opening, creates || directness == UNLIKE_SOURCE ? -1 : fd);
    opening->seems_direct = directness == BUFFERED;
    if (has_copy && opening->copy < 0) index_count_miss(&job, opening->id, creates ? OPENED_TO_CREATE : OPENED_DIRECT);
    else index_count(&job, opening->id, has_copy);
}

static void prepare_to_write(struct opening *opening)
{
    if (!(opening->flags & O_NOFOLLOW) && (opening->handle = source_behind_link(opening->path)) >= 0)
        opening->path = descriptor_link(opening->handle, opening->link);
    /* Only truncation changes a file before the open returns. Other opens, which may be refused, are noted after it. */
    else if (opening->flags & O_TRUNC && index_find(&job, opening->folder, opening->path) != NO_ENTRY)
        note_rewrite(opening->folder, opening->path);
}

static void begin(struct opening *opening, int folder, const char *path, int flags)
{
    *opening = (struct opening){folder, flags, path, NO_ENTRY, -1, -1, start_timing(), begin_request(), sharings, "", 0, 0, 0};
    if (!begin_output(folder, path, &opening->flags)) opening->path = ""; /* which no open finds */
    if (!path || !process_is(STAGED)) return;
    follow_rewrites();
    if (writes(flags)) prepare_to_write(opening);
}

static int finish(struct opening *opening, int fd)
{
    struct stat status = {0};
    if (fd >= 0 && process_is(STAGED | RECORDED | HAS_OUTPUTS)) {
        struct seat *seat = read_lock();
        if (opening->source_first) try_copy_after_source(opening, fd, &status);
        forget_descriptor(fd);
        struct descriptor *known = opening->copy >= 0 ? descriptor_to_note(fd) : NULL;
        if (known) {
            known->sharings = opening->sharings;
            known->is_own = true;
            known->seems_direct = opening->seems_direct;
            if (opening->by_other_name) note_other_name(known, opening->folder, opening->path);
            known->entry = opening->id + 1;
        }
        read_unlock(seat);
        if (writes(opening->flags) && process_is(STAGED)) note_writer(fd);
        else if (process_is(STAGED) && opening->path && may_lead_to_descriptor(opening->path) &&
                 strstr(opening->path, "/fd/"))
            copy_on(fd);
        if (process_is(STAGED) && opening->path && !(opening->flags & (O_WRONLY | O_PATH | O_DIRECTORY)))
            observe_open(opening->path);
        if (opening->started && !(opening->flags & (O_PATH | O_DIRECTORY)))
            record_open(fd, opening->folder, opening->path, opening->flags, opening->started);
    }
    finish_output(fd, opening->flags);
    count_open(fd, opening->folder, opening->path, opening->flags, opening->id, opening->requested, &status);
    if (opening->handle >= 0) KERNEL(close, opening->handle);
    return fd;
}

static bool takes_mode(int flags) { return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE; }

#define OPEN_BODY(name, folder, flags, arguments) \
    struct opening it;                            \
    begin(&it, folder, path, flags);              \
    try_copy(&it);                                \
    return finish(&it, it.copy >= 0 ? it.copy : REACHING(folder, it.path, -1, NEXT(name) arguments));

#define OPEN(name, parameters, folder, arguments)                   \
    WRAP(int, name, parameters)                                     \
    {                                                               \
        va_list rest;                                               \
        va_start(rest, flags);                                      \
        mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0; \
        va_end(rest);                                               \
        OPEN_BODY(name, folder, flags, arguments)                   \
    }
#define FIXED_OPEN(name, parameters, folder, flags, arguments) \
    WRAP(int, name, parameters) { OPEN_BODY(name, folder, flags, arguments) }

OPEN(open, (const char *path, int flags, ...), AT_FDCWD, (it.path, it.flags, mode))
OPEN(open64, (const char *path, int flags, ...), AT_FDCWD, (it.path, it.flags, mode))
OPEN(__open, (const char *path, int flags, ...), AT_FDCWD, (it.path, it.flags, mode))
OPEN(__open64, (const char *path, int flags, ...), AT_FDCWD, (it.path, it.flags, mode))
OPEN(openat, (int folder, const char *path, int flags, ...), folder, (folder, it.path, it.flags, mode))
OPEN(openat64, (int folder, const char *path, int flags, ...), folder, (folder, it.path, it.flags, mode))
FIXED_OPEN(__open_2, (const char *path, int flags), AT_FDCWD, flags, (it.path, it.flags))
FIXED_OPEN(__open64_2, (const char *path, int flags), AT_FDCWD, flags, (it.path, it.flags))
FIXED_OPEN(__openat_2, (int folder, const char *path, int flags), folder, flags, (folder, it.path, it.flags))
FIXED_OPEN(__openat64_2, (int folder, const char *path, int flags), folder, flags, (folder, it.path, it.flags))
FIXED_OPEN(creat, (const char *path, mode_t mode), AT_FDCWD, O_WRONLY | O_CREAT | O_TRUNC, (it.path, mode))
FIXED_OPEN(creat64, (const char *path, mode_t mode), AT_FDCWD, O_WRONLY | O_CREAT | O_TRUNC, (it.path, mode))

#define TEMPORARY(name, parameters, arguments)                                              \
    WRAP(int, name, parameters)                                                             \
    {                                                                                       \
        struct opening it = {AT_FDCWD, O_RDWR, path, NO_ENTRY, -1, -1, start_timing(), begin_request(), sharings, "", 0, 0, 0}; \
        begin_output(AT_FDCWD, NULL, &it.flags);                                            \
        return finish(&it, NEXT(name) arguments);                                           \
    }

TEMPORARY(mkstemp, (char *path), (path))
TEMPORARY(mkstemp64, (char *path), (path))
TEMPORARY(mkostemp, (char *path, int flags), (path, flags))
TEMPORARY(mkostemp64, (char *path, int flags), (path, flags))
TEMPORARY(mkstemps, (char *path, int suffix), (path, suffix))
TEMPORARY(mkstemps64, (char *path, int suffix), (path, suffix))
TEMPORARY(mkostemps, (char *path, int suffix, int flags), (path, suffix, flags))
TEMPORARY(mkostemps64, (char *path, int suffix, int flags), (path, suffix, flags))

static int stream_flags(const char *mode)
{
    int flags = *mode == 'w' ? O_WRONLY | O_CREAT | O_TRUNC : *mode == 'a' ? O_WRONLY | O_CREAT | O_APPEND : O_RDONLY;
    size_t letters = strcspn(mode, ",");
    if (memchr(mode, '+', letters)) flags = (flags & ~O_ACCMODE) | O_RDWR;
    if (memchr(mode, 'x', letters)) flags &= ~(O_CREAT | O_TRUNC); /* libc alone decides if it creates the file */
    if (memchr(mode, 'e', letters)) flags |= O_CLOEXEC;
    return flags;
}

static FILE *finish_stream(struct opening *opening, FILE *stream)
{
    finish(opening, stream_descriptor(stream));
    record_stream_position(stream);
    return stream;
}

/* For streams that only libc can set up: it has opened the source, and the copy takes its place. */
static FILE *finish_with_copy(struct opening *opening, FILE *stream)
{
    struct seat *seat = read_lock();
    if (stream) try_copy(opening);
    take_place_of(opening, stream_descriptor(stream));
    read_unlock(seat);
    return finish_stream(opening, stream);
}

WRAP(FILE *, fdopen, (int fd, const char *mode))
{
    FILE *stream = NEXT(fdopen)(fd, mode);
    record_stream_position(stream);
    return stream;
}

static FILE *open_stream(FILE *(*next)(const char *, const char *), const char *path, const char *mode)
{
    struct opening it;
    begin(&it, AT_FDCWD, path, stream_flags(mode));
    if (strchr(mode, ',') || *mode != 'r') /* fdopen knows no ",ccs=", and only libc can refuse a mode */
        return finish_with_copy(&it, REACHING(AT_FDCWD, it.path, NULL, next(it.path, mode)));
    try_copy(&it);
    FILE *stream = it.copy >= 0 ? NEXT(fdopen)(it.copy, mode) : REACHING(AT_FDCWD, it.path, NULL, next(it.path, mode));
    if (!stream && it.copy >= 0) KERNEL(close, it.copy);
    return finish_stream(&it, stream);
}

static FILE *reopen_stream(FILE *(*next)(const char *, const char *, FILE *), const char *path, const char *mode,
                           FILE *stream)
{
    struct opening it;
    int fd = stream_descriptor(stream);
    record_stream_gap(stream);
    finish_writing(fd);
    /* Without a path, libc opens /proc/self/fd/N out of sight. */
    if (!path && writes(stream_flags(mode)) && process_is(STAGED)) leave_copy(fd);
    forget_descriptor(fd);
    begin(&it, AT_FDCWD, path, stream_flags(mode));
    return finish_with_copy(&it, THEN_UNLOCK(read_lock(), next(it.path, mode, stream)));
}

WRAP(FILE *, fopen, (const char *path, const char *mode)) { return open_stream(NEXT(fopen), path, mode); }
WRAP(FILE *, fopen64, (const char *path, const char *mode)) { return open_stream(NEXT(fopen64), path, mode); }

WRAP(FILE *, freopen, (const char *path, const char *mode, FILE *stream))
{
    return reopen_stream(NEXT(freopen), path, mode, stream);
}

WRAP(FILE *, freopen64, (const char *path, const char *mode, FILE *stream))
{
    return reopen_stream(NEXT(freopen64), path, mode, stream);
}

/* A watcher reads as soon as it hears of a write, and only once. */
WRAP(int, inotify_add_watch, (int fd, const char *path, uint32_t events))
{
    if (path && process_is(STAGED) && find_entry(AT_FDCWD, path) != NO_ENTRY) note_rewrite(AT_FDCWD, path);
    return NEXT(inotify_add_watch)(fd, path, events);
}

/* The child reports what it inherits too, but only if it loads this library. */
WRAP(int, posix_spawn_file_actions_addopen,
     (posix_spawn_file_actions_t * actions, int fd, const char *path, int flags, mode_t mode))
{
    if (writes(flags) && process_is(STAGED)) note_rewrite(AT_FDCWD, path);
    return NEXT(posix_spawn_file_actions_addopen)(actions, fd, path, flags, mode);
}
