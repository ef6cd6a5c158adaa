/* Calls that change a file's name, length or attributes. Each invalidates the copy first and then acts on the source. */
#include "changes.h"

#include <stdio.h>
#include <sys/time.h>
#include <utime.h>

#include "copies.h"
#include "outputs.h"
#include "placeholders.h"
#include "recorder.h"
#include "rewrites.h"

static bool was_copied(const struct stat *status) { return index_was_copied(&job, status->st_dev, status->st_ino); }

static void invalidate(const struct stat *status, bool in_place)
{
    if (!S_ISREG(status->st_mode)) return;
    index_file_changes(&job, status->st_dev, status->st_ino, in_place);
    if (was_copied(status)) leave_copies_of(status, false);
    follow_rewrites();
}

void note_writer(int fd)
{
    struct stat status;
    char link[DESCRIPTOR_LINK_SIZE];
    if (!stat_descriptor(fd, &status)) return;
    if (was_copied(&status)) journal_name(&job, AT_FDCWD, descriptor_link(fd, link));
    invalidate(&status, true);
    struct descriptor *known = was_copied(&status) ? descriptor_to_note(fd) : NULL;
    if (known) known->writes_source = true;
}

void note_inherited(int fd, void *unused)
{
    (void)unused;
    forget_descriptor(fd);
    long flags = KERNEL(fcntl, fd, F_GETFL);
    bool writes = flags >= 0 && (flags & O_ACCMODE) != O_RDONLY;
    if (writes) note_output(fd);
    if (writes && process_is(STAGED)) note_writer(fd);
    else copy_on(fd);
}

void note_rewrite(int folder, const char *path)
{
    struct stat status;
    if (!stat_path(folder, path, &status, 0)) return;
    if (was_copied(&status)) journal_name(&job, folder, path);
    invalidate(&status, true);
}

enum effect { OTHER, REWRITES, REMOVES, SETS_TIMES };

/* The call must use `folder` and `path` from here: they lead to the source where the caller's led to a copy. */
struct change {
    int folder;
    const char *path;
    int handle;
    enum effect effect;
    bool found, source_gone, takes_last_name;
    struct stat status;
    char link[DESCRIPTOR_LINK_SIZE];
};

enum { FOLLOW = 0, NO_FOLLOW = AT_SYMLINK_NOFOLLOW, DESCRIPTOR = AT_EMPTY_PATH };

/* The copy may be all that its readers have from now on. It is marked before the call, since
 * the next file that anyone makes may get the same inode number. */
static void expect_removal(struct change *change)
{
    change->effect = REMOVES;
    if (!change->found || !S_ISREG(change->status.st_mode)) return;
    refresh_copies_of(&change->status);
    if (change->status.st_nlink == 1)
        change->takes_last_name = index_mark_gone(&job, change->status.st_dev, change->status.st_ino, true);
    index_await_close(&job, change->status.st_dev, change->status.st_ino);
}

static void begin(struct change *change, int folder, const char *path, int flags, enum effect effect)
{
    *change = (struct change){.folder = folder, .path = path, .handle = -1, .effect = effect};
    if (effect == REMOVES) release_stub(folder, path);
    if (!process_is(STAGED)) return;
    if (flags & DESCRIPTOR && (!path || !*path)) {
        uint32_t id = copy_on(folder);
        if (id != NO_ENTRY) change->folder = change->handle = open_source_of(folder, id, O_RDONLY);
        change->source_gone = id != NO_ENTRY && change->handle < 0;
    } else if (path && !(flags & NO_FOLLOW) && (change->handle = source_behind_link(path)) >= 0) {
        change->path = descriptor_link(change->handle, change->link);
    }
    change->found =
        stat_path(change->folder, path ? change->path : "", &change->status, flags & (NO_FOLLOW | DESCRIPTOR));
    if (!change->found) return;
    if (path && *path && (S_ISLNK(change->status.st_mode) || (effect != REMOVES && was_copied(&change->status))))
        journal_name(&job, change->folder, change->path);
    invalidate(&change->status, change->effect == REWRITES);
    if (effect == REMOVES) expect_removal(change);
}

static int finish(const struct change *change, int result)
{
    bool leads_on = change->found && (S_ISDIR(change->status.st_mode) || S_ISLNK(change->status.st_mode));
    if (leads_on && !result && change->effect != SETS_TIMES)
        index_folder_changed(&job, &change->status, change->effect == REMOVES);
    if (change->found && change->effect == REWRITES && !result) refresh_copies_of(&change->status);
    if (change->takes_last_name && result) index_mark_gone(&job, change->status.st_dev, change->status.st_ino, false);
    if (change->handle >= 0) KERNEL(close, change->handle);
    return result;
}

static int stale(void)
{
    errno = ESTALE;
    return -1;
}

#define CHANGE(name, parameters, folder, path, flags, effect, arguments)     \
    WRAP(int, name, parameters)                                              \
    {                                                                        \
        struct change to;                                                    \
        begin(&to, folder, path, flags, effect);                             \
        if (to.source_gone) return stale();                                  \
        return finish(&to, REACHING(folder, path, -1, NEXT(name) arguments)); \
    }
#define BY_PATH(name, parameters, flags, arguments) CHANGE(name, parameters, AT_FDCWD, path, flags, OTHER, arguments)
#define BY_FOLDER(name, parameters, flags, arguments) CHANGE(name, parameters, folder, path, flags, OTHER, arguments)
#define BY_DESCRIPTOR(name, parameters, arguments) CHANGE(name, parameters, fd, NULL, DESCRIPTOR, OTHER, arguments)

CHANGE(truncate, (const char *path, off_t size), AT_FDCWD, path, FOLLOW, REWRITES, (to.path, size))
CHANGE(truncate64, (const char *path, off_t size), AT_FDCWD, path, FOLLOW, REWRITES, (to.path, size))

#define REMOVE(name, parameters, folder, arguments)                                                                    \
    WRAP(int, name, parameters)                                                                                        \
    {                                                                                                                  \
        struct change to;                                                                                              \
        begin(&to, folder, path, NO_FOLLOW, REMOVES);                                                                  \
        int result = NEXT(name) arguments;                                                                             \
        if (result && to.found && errno == ENOTEMPTY && placeholders_went(folder, path)) result = NEXT(name) arguments; \
        return finish(&to, result);                                                                                    \
    }

REMOVE(unlink, (const char *path), AT_FDCWD, (path))
REMOVE(remove, (const char *path), AT_FDCWD, (path))
REMOVE(rmdir, (const char *path), AT_FDCWD, (path))
REMOVE(unlinkat, (int folder, const char *path, int flags), folder, (folder, path, flags))

BY_PATH(chmod, (const char *path, mode_t mode), FOLLOW, (to.path, mode))
BY_PATH(lchmod, (const char *path, mode_t mode), NO_FOLLOW, (path, mode))
BY_DESCRIPTOR(fchmod, (int fd, mode_t mode), (to.folder, mode))
BY_FOLDER(fchmodat, (int folder, const char *path, mode_t mode, int flags), flags, (to.folder, to.path, mode, flags))

BY_PATH(chown, (const char *path, uid_t user, gid_t group), FOLLOW, (to.path, user, group))
BY_PATH(lchown, (const char *path, uid_t user, gid_t group), NO_FOLLOW, (path, user, group))
BY_DESCRIPTOR(fchown, (int fd, uid_t user, gid_t group), (to.folder, user, group))
BY_FOLDER(fchownat, (int folder, const char *path, uid_t user, gid_t group, int flags), flags,
          (to.folder, to.path, user, group, flags))

CHANGE(utime, (const char *path, const struct utimbuf *times), AT_FDCWD, path, FOLLOW, SETS_TIMES, (to.path, times))
CHANGE(utimes, (const char *path, const struct timeval *times), AT_FDCWD, path, FOLLOW, SETS_TIMES, (to.path, times))
CHANGE(lutimes, (const char *path, const struct timeval *times), AT_FDCWD, path, NO_FOLLOW, SETS_TIMES, (path, times))
CHANGE(futimes, (int fd, const struct timeval *times), fd, NULL, DESCRIPTOR, SETS_TIMES, (to.folder, times))
CHANGE(futimens, (int fd, const struct timespec *times), fd, NULL, DESCRIPTOR, SETS_TIMES, (to.folder, times))
CHANGE(futimesat, (int folder, const char *path, const struct timeval *times), folder, path, path ? FOLLOW : DESCRIPTOR,
       SETS_TIMES, (to.folder, to.path, times))
CHANGE(utimensat, (int folder, const char *path, const struct timespec *times, int flags), folder, path, flags,
       SETS_TIMES, (to.folder, to.path, times, flags))

BY_PATH(setxattr, (const char *path, const char *key, const void *value, size_t size, int flags), FOLLOW,
        (to.path, key, value, size, flags))
BY_PATH(lsetxattr, (const char *path, const char *key, const void *value, size_t size, int flags), NO_FOLLOW,
        (path, key, value, size, flags))
BY_DESCRIPTOR(fsetxattr, (int fd, const char *key, const void *value, size_t size, int flags),
              (to.folder, key, value, size, flags))
BY_PATH(removexattr, (const char *path, const char *key), FOLLOW, (to.path, key))
BY_PATH(lremovexattr, (const char *path, const char *key), NO_FOLLOW, (path, key))
BY_DESCRIPTOR(fremovexattr, (int fd, const char *key), (to.folder, key))

static struct rename *begin_moving(const struct change *change)
{
    return change->found ? journal_begin(&job, change->folder, change->path, &change->status) : NULL;
}

/* A new name for the file at `path`. With `swaps`, the file that had that name gets the old one. */
#define NEW_NAME(name, parameters, old_folder, new_folder, old_flags, swaps, arguments)         \
    WRAP(int, name, parameters)                                                                 \
    {                                                                                           \
        struct change from, onto;                                                               \
        if (leaves_outputs(old_folder, path, new_folder, new_path)) return errno = EXDEV, -1;   \
        begin(&from, old_folder, path, old_flags, OTHER);                                       \
        if (from.source_gone) return stale();                                                   \
        begin(&onto, new_folder, new_path, NO_FOLLOW, OTHER);                                   \
        if (!swaps && from.status.st_ino != onto.status.st_ino) expect_removal(&onto);          \
        if (!swaps) release_stub(new_folder, new_path);                                         \
        struct rename *forth = begin_moving(&from), *back = swaps ? begin_moving(&onto) : NULL; \
        int result = NEXT(name) arguments;                                                      \
        if (result == 0) record_new_name(new_folder, new_path);                                 \
        journal_finish(&job, forth, new_folder, new_path, result == 0);                         \
        journal_finish(&job, back, old_folder, path, result == 0);                              \
        return finish(&from, finish(&onto, result));                                            \
    }

#define EXCHANGE 2 /* RENAME_EXCHANGE, which older headers lack */

NEW_NAME(rename, (const char *path, const char *new_path), AT_FDCWD, AT_FDCWD, NO_FOLLOW, false, (path, new_path))
NEW_NAME(renameat, (int folder, const char *path, int target, const char *new_path), folder, target, NO_FOLLOW, false,
         (folder, path, target, new_path))
NEW_NAME(renameat2, (int folder, const char *path, int target, const char *new_path, unsigned flags), folder, target,
         NO_FOLLOW, (flags & EXCHANGE), (folder, path, target, new_path, flags))
NEW_NAME(link, (const char *path, const char *new_path), AT_FDCWD, AT_FDCWD, NO_FOLLOW, false, (path, new_path))
NEW_NAME(linkat, (int folder, const char *path, int target, const char *new_path, int flags), folder, target,
         (flags & DESCRIPTOR) | (flags & AT_SYMLINK_FOLLOW ? FOLLOW : NO_FOLLOW), false,
         (from.folder, from.path, target, new_path, flags))
