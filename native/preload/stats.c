/* Questions about a file. The answer is always the source's. It comes from the index if the file is not checked at
 * each open. */
#include <string.h>
#include <sys/sysmacros.h>

#include "copies.h"
#include "failures.h"
#include "lookup.h"
#include "outputs.h"
#include "recorder.h"
#include "rewrites.h"
#include "rwlock.h"
#include "shared_storage.h"

static struct stat to_stat(const struct attributes *source)
{
    return (struct stat){
        .st_dev = source->device,
        .st_ino = source->inode,
        .st_mode = source->mode,
        .st_nlink = source->links,
        .st_uid = source->uid,
        .st_gid = source->gid,
        .st_size = source->size,
        .st_blocks = source->blocks,
        .st_blksize = source->block_size,
        .st_atim = to_timespec(source->atime_ns),
        .st_mtim = to_timespec(source->mtime_ns),
        .st_ctim = to_timespec(source->ctime_ns),
    };
}

static bool names_file(const char *path) { return path && *path; }

static bool answer_from_index(int folder, const char *path, int flags, struct stat *status)
{
    if (!process_is(STAGED)) return false;
    follow_rewrites();
    if (!status || !names_file(path) || flags & ~(AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH)) return false;
    struct attributes source;
    uint32_t id = find_entry(folder, path);
    if (id == NO_ENTRY || index_entry(&job, id)->check == CHECK_OPEN || !index_current(&job, id, &source) ||
        (flags & AT_SYMLINK_NOFOLLOW && source.is_symlink))
        return false;
    *status = to_stat(&source);
    return true;
}

/* Puts the source's attributes in the place of a copy's. */
static bool show_source(int folder, const char *path, struct stat *status)
{
    uint32_t id = names_file(path) ? copy_at(folder, path, status) : copy_behind(folder, status);
    struct stat copy = *status;
    /* While a signal handler interrupted this call, the descriptor may have been moved to the source. */
    if (id == NO_ENTRY)
        return !names_file(path) && looks_like_copy(&copy) && stat_descriptor(folder, status) && status->st_ino != copy.st_ino;
    const struct entry *entry = index_entry(&job, id);
    *status = to_stat(&entry->source);
    if ((entry->status & STATE_MASK) == READY) return true;
    int source = open_source_of(folder, id, O_PATH);
    if (source >= 0) {
        stat_descriptor(source, status);
        KERNEL(close, source);
    } else {
        status->st_nlink = entry->source.links > 1 && !(entry->status & GONE);
        status->st_size = copy.st_size;
        status->st_mtim = copy.st_mtim;
    }
    return true;
}

/* The descriptor must not be moved to the source between the kernel's answer and the look at what it is on. */
static struct seat *begin_stat(int folder, const char *path) { return names_file(path) ? NULL : begin_read(folder, 0, 0); }

/* glibc has only the __xstat forms before 2.33, and may hide them from dlsym after. */
#define STAT(name, parameters, folder, path, flags, arguments)                                                 \
    WRAP(int, name, parameters)                                                                                \
    {                                                                                                          \
        int64_t started = start_timing();                                                                      \
        int error = 0;                                                                                         \
        if (!answer_from_index(folder, path, flags, status)) {                                                 \
            struct seat *seat = begin_stat(folder, path);                                                      \
            int64_t requested = names_file(path) ? begin_request() : 0;                                        \
            error = OR_FROM_SOURCE(folder, 0, 0,                                                               \
                HAS_NEXT(name) ? NEXT(name) arguments : syscall(SYS_newfstatat, folder, path, status, flags)); \
            if ((error ? errno == ENOENT : S_ISLNK(status->st_mode)) && reach_stub(folder, path))              \
                error = syscall(SYS_newfstatat, folder, path, status, 0);                                      \
            count_look_up(folder, path, error ? NULL : status, requested);                                     \
            if (!error) show_source(folder, path, status);                                                     \
            read_unlock(seat);                                                                                 \
        }                                                                                                      \
        if (started && !error) record_stat(folder, path, status, started);                                     \
        return error;                                                                                          \
    }

#define STAT_FAMILY(suffix)                                                                                           \
    STAT(stat##suffix, (const char *path, struct stat *status), AT_FDCWD, path, 0, (path, status))                    \
    STAT(lstat##suffix, (const char *path, struct stat *status), AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, (path, status)) \
    STAT(fstat##suffix, (int fd, struct stat *status), fd < 0 ? -1 : fd, "", AT_EMPTY_PATH, (fd, status))             \
    STAT(fstatat##suffix, (int folder, const char *path, struct stat *status, int flags), folder, path, flags,        \
         (folder, path, status, flags))                                                                               \
    STAT(__xstat##suffix, (int version, const char *path, struct stat *status), AT_FDCWD, path, 0,                    \
         (version, path, status))                                                                                     \
    STAT(__lxstat##suffix, (int version, const char *path, struct stat *status), AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, \
         (version, path, status))                                                                                     \
    STAT(__fxstat##suffix, (int version, int fd, struct stat *status), fd < 0 ? -1 : fd, "", AT_EMPTY_PATH,           \
         (version, fd, status))                                                                                       \
    STAT(__fxstatat##suffix, (int version, int folder, const char *path, struct stat *status, int flags), folder,     \
         path, flags, (version, folder, path, status, flags))

STAT_FAMILY()
STAT_FAMILY(64)

#ifdef STATX_BASIC_STATS
static struct statx_timestamp to_timestamp(struct timespec time)
{
    return (struct statx_timestamp){.tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec};
}

static struct statx to_statx(const struct stat *status)
{
    return (struct statx){
        .stx_mask = STATX_BASIC_STATS,
        .stx_dev_major = major(status->st_dev),
        .stx_dev_minor = minor(status->st_dev),
        .stx_ino = status->st_ino,
        .stx_mode = status->st_mode,
        .stx_nlink = status->st_nlink,
        .stx_uid = status->st_uid,
        .stx_gid = status->st_gid,
        .stx_size = status->st_size,
        .stx_blocks = status->st_blocks,
        .stx_blksize = status->st_blksize,
        .stx_atime = to_timestamp(status->st_atim),
        .stx_mtime = to_timestamp(status->st_mtim),
        .stx_ctime = to_timestamp(status->st_ctim),
    };
}

WRAP(int, statx, (int folder, const char *path, int flags, unsigned wanted, struct statx *answer))
{
    int64_t started = start_timing();
    struct stat status;
    /* The index knows no birth time or mount. */
    if (answer_from_index(folder, path, flags & ~AT_STATX_DONT_SYNC,
                          answer && !(wanted & ~STATX_BASIC_STATS) ? &status : NULL)) {
        *answer = to_statx(&status);
    } else {
        struct seat *seat = begin_stat(folder, path);
        int64_t requested = begin_request();
        if (OR_FROM_SOURCE(folder, 0, 0,
                           HAS_NEXT(statx) ? NEXT(statx)(folder, path, flags, wanted, answer)
                                           : syscall(SYS_statx, folder, path, flags, wanted, answer)) &&
            (errno != ENOENT || !reach_stub(folder, path) ||
             syscall(SYS_statx, folder, path, flags, wanted, answer))) {
            count_look_up(folder, path, NULL, requested);
            return THEN_UNLOCK(seat, -1);
        }
        if (S_ISLNK(answer->stx_mode) && reach_stub(folder, path))
            KERNEL(statx, folder, path, flags & ~AT_SYMLINK_NOFOLLOW, wanted, answer);
        status = (struct stat){
            .st_dev = makedev(answer->stx_dev_major, answer->stx_dev_minor),
            .st_ino = answer->stx_ino,
            .st_mode = answer->stx_mode,
            .st_nlink = answer->stx_nlink,
            .st_size = answer->stx_size,
            .st_ctim = {answer->stx_ctime.tv_sec, answer->stx_ctime.tv_nsec},
        };
        count_look_up(folder, path, &status, requested);
        /* The answer need not hold the times, by which a copy is known. */
        if (looks_like_copy(&status) && stat_path(folder, path ? path : "", &status, AT_EMPTY_PATH) &&
            show_source(folder, path, &status))
            *answer = to_statx(&status);
        read_unlock(seat);
    }
    if (started) record_stat(folder, path, &status, started);
    return 0;
}
#endif

/* A file that has been copied exists and is readable. */
#define ACCESS(name, parameters, folder, flags, arguments)                                                        \
    WRAP(int, name, parameters)                                                                                   \
    {                                                                                                             \
        struct stat status;                                                                                       \
        bool known = !(mode & ~R_OK) && answer_from_index(folder, path, flags, &status) && getuid() == geteuid(); \
        return known ? 0 : REACHING(folder, path, -1, NEXT(name) arguments);                                      \
    }

ACCESS(access, (const char *path, int mode), AT_FDCWD, 0, (path, mode))
ACCESS(eaccess, (const char *path, int mode), AT_FDCWD, 0, (path, mode))
ACCESS(euidaccess, (const char *path, int mode), AT_FDCWD, 0, (path, mode))
ACCESS(faccessat, (int folder, const char *path, int mode, int flags), folder, flags & ~AT_EACCESS,
       (folder, path, mode, flags))

/* Programs find a file's neighbours through /proc/self/fd, and a copy's may not be there. */
static ssize_t name_source(const char *path, char *target, size_t size, ssize_t length)
{
    if (length > 0 && is_stub_target(target, length)) return errno = EINVAL, -1; /* as for any file */
    int source = length > 0 && process_is(STAGED) && strstr(path, "/fd/") ? source_behind_link(path) : -1;
    if (source < 0) return length;
    char link[DESCRIPTOR_LINK_SIZE];
    long source_length = KERNEL(readlinkat, AT_FDCWD, descriptor_link(source, link), target, size);
    KERNEL(close, source);
    return source_length > 0 ? source_length : length;
}

WRAP(ssize_t, readlink, (const char *path, char *target, size_t size))
{
    return name_source(path, target, size, NEXT(readlink)(path, target, size));
}

WRAP(ssize_t, readlinkat, (int folder, const char *path, char *target, size_t size))
{
    return name_source(path, target, size, NEXT(readlinkat)(folder, path, target, size));
}
