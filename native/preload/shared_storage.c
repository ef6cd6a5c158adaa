#include "shared_storage.h"

#include <dirent.h>
#include <sys/resource.h>
#include <sys/sysmacros.h>

#include "hidden_store.h"
#include "outputs.h"
#include "table.h"

/* The start-up list has a letter, a path and a NUL for each thing that a process asked for. See docs/formats.md. */
enum use { LOOKED_UP = 'S', NOT_FOUND = 'N', LISTED = 'L', OPENED = 'O', OPENED_TO_UPDATE = 'U', LOADED = 'X', MADE = 'M' };

#define LISTED_SLOTS (1 << 17)
#define LIBRARIES_EVERY_NS (SECOND / 2)
#define SLOW_FAILURE_NS 100000 /* a failed look-up names no device, but a local one is over sooner */

static _Atomic int64_t libraries_due_ns;

static bool is_shared_storage(const char *path, uint64_t device)
{
    return (file_system_traits(path, device) & (FS_KNOWN | FS_LOCAL)) == FS_KNOWN;
}

static bool is_on_shared_storage(int folder, const char *path, const struct stat *status)
{
    char link[DESCRIPTOR_LINK_SIZE];
    return is_shared_storage(folder == AT_FDCWD || *path == '/' ? path : descriptor_link(folder, link), status->st_dev);
}

static void count(enum wait_cause cause, int64_t requests, int64_t bytes, int64_t started)
{
    struct waiting *waiting = &job.head->waiting[cause];
    waiting->requests += requests;
    waiting->bytes += bytes;
    waiting->ns += clock_ns(CLOCK_MONOTONIC) - started;
}

/* True once for each key, and never once the set is full. */
static bool is_new(uint64_t key)
{
    static _Atomic(_Atomic uint64_t *) seen;
    if (!seen) {
        _Atomic uint64_t *none = NULL, *fresh = map_memory(LISTED_SLOTS * sizeof *fresh);
        if (!atomic_compare_exchange_strong(&seen, &none, fresh)) unmap_memory(fresh, LISTED_SLOTS * sizeof *fresh);
    }
    return seen && !set_probe(seen, LISTED_SLOTS, key, false) && set_probe(seen, LISTED_SLOTS, key, true);
}

static OWN_FRAME void list_use(enum use use, int folder, const char *path)
{
    char line[1 + PATH_MAX], file[PATH_MAX + 16];
    struct rlimit limit; /* a write past it would kill the job */
    *line = use;
    if (!make_absolute(folder, path, line + 1)) return;
    size_t size = strlen(line) + 1;
    if (!is_new(hash_text(line, size)) || (job.head->startup_space -= size) < 0) return;
    if (KERNEL(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) || limit.rlim_cur < STARTUP_LIST_LIMIT) return;
    strcpy(stpcpy(file, job.file), ".startup");
    int fd = KERNEL(openat, AT_FDCWD, file, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0) return;
    KERNEL(write, fd, line, size);
    KERNEL(close, fd);
}

static void list_library(const struct mapping *mapping)
{
    if (mapping->access[2] == 'x' && is_shared_storage(mapping->path, mapping->device))
        list_use(LOADED, AT_FDCWD, mapping->path);
}

/* The loader opens libraries out of sight, and a wrapper for dlopen would change where it looks for them. */
__attribute__((destructor)) static void list_libraries(void)
{
    if (libraries_due_ns && job.head->startup_space > 0) each_mapping(list_library);
}

static void note_use(enum use use, int folder, const char *path)
{
    if (job.head->startup_space <= 0) return;
    list_use(use, folder, path);
    int64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);
    if (use == NOT_FOUND || now < libraries_due_ns) return;
    libraries_due_ns = now + LIBRARIES_EVERY_NS;
    list_libraries();
}

static enum use unless_made(enum use use, const struct stat *status)
{
    return status->st_ctim.tv_sec * SECOND + status->st_ctim.tv_nsec >= job.head->startup_began_ns ? MADE : use;
}

void count_look_up(int folder, const char *path, const struct stat *status, int64_t started)
{
    if (!started || !path || !*path) return;
    if (status ? !is_on_shared_storage(folder, path, status) : errno != ENOENT) return;
    bool is_slow = clock_ns(CLOCK_MONOTONIC) - started > SLOW_FAILURE_NS;
    if (status || (is_slow && job.head->waiting[WAIT_LOOK_UPS].requests)) count(WAIT_LOOK_UPS, 1, 0, started);
    if (status || libraries_due_ns) note_use(status ? unless_made(LOOKED_UP, status) : NOT_FOUND, folder, path);
}

/* Spares the server a request, unless the client may not know the size yet, as on Lustre. */
bool stat_opened(int fd, struct stat *status)
{
    struct statx known;
    unsigned wanted = STATX_TYPE | STATX_INO | STATX_SIZE | STATX_CTIME;
    if (KERNEL(statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, wanted, &known) || !known.stx_size)
        return stat_descriptor(fd, status);
    status->st_dev = makedev(known.stx_dev_major, known.stx_dev_minor);
    status->st_ino = known.stx_ino;
    status->st_mode = known.stx_mode;
    status->st_size = known.stx_size;
    status->st_ctim = (struct timespec){known.stx_ctime.tv_sec, known.stx_ctime.tv_nsec};
    return true;
}

void count_open(int fd, int folder, const char *path, int flags, uint32_t id, int64_t started, struct stat *status)
{
    char link[DESCRIPTOR_LINK_SIZE];
    if (fd < 0) count_look_up(folder, path, NULL, started);
    if (!started || fd < 0 || !path || (flags & O_ACCMODE) == O_WRONLY || flags & (O_PATH | O_TRUNC)) return;
    if (entry_of(fd) != NO_ENTRY) {
        if (index_entry(&job, entry_of(fd))->file_system & FS_LOCAL) return;
        job.head->shared_hits++;
        note_use(OPENED, folder, path);
        return;
    }
    if (!status->st_mode && !stat_opened(fd, status)) return;
    if (!(S_ISDIR(status->st_mode) || (S_ISREG(status->st_mode) && status->st_size)) ||
        !is_shared_storage(descriptor_link(fd, link), status->st_dev))
        return;
    bool is_folder = S_ISDIR(status->st_mode), updates = (flags & O_ACCMODE) == O_RDWR;
    bool unplanned = id == NO_ENTRY && job.head->is_complete; /* until then, it is the plan that is late */
    enum wait_cause cause = is_folder ? WAIT_LOOK_UPS : updates ? WAIT_UPDATES : unplanned ? WAIT_UNPLANNED : WAIT_MISSES;
    count(cause, 1, 0, started);
    struct descriptor *known = descriptor_to_note(fd);
    if (known) known->wait_cause = cause + 1;
    note_use(unless_made(is_folder ? LISTED : updates ? OPENED_TO_UPDATE : OPENED, status), folder, path);
}

void count_read(int fd, int64_t bytes, int64_t started)
{
    int cause = started ? known_descriptor(fd)->wait_cause : 0;
    if (cause) count(cause - 1, 0, bytes > 0 ? bytes : 0, started);
}

WRAP(DIR *, opendir, (const char *path))
{
    int64_t started = begin_request();
    DIR *folder = NEXT(opendir)(path);
    if (folder) forget_descriptor(dirfd(folder));
    count_open(folder ? dirfd(folder) : -1, AT_FDCWD, path, O_RDONLY, NO_ENTRY, started, &(struct stat){0});
    return folder;
}

WRAP(int, closedir, (DIR * folder))
{
    if (folder) forget_descriptor(dirfd(folder));
    return NEXT(closedir)(folder);
}

static bool is_hidden(const char *name) { return is_hidden_store(name) || is_output_folder(name); }

#define READDIR(name)                                                         \
    WRAP(struct dirent64 *, name, (DIR * folder))                             \
    {                                                                         \
        int64_t started = begin_request_on(dirfd(folder));                    \
        struct dirent64 *item = NEXT(name)(folder);                           \
        while (item && is_hidden(item->d_name)) item = NEXT(name)(folder);    \
        if (item) disguise_stub(dirfd(folder), item->d_name, &item->d_type);  \
        count_read(dirfd(folder), 0, started);                                \
        return item;                                                          \
    }

READDIR(readdir)
READDIR(readdir64)
