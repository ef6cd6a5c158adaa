#include "outputs.h"

#include <dirent.h>
#include <string.h>
#include <sys/uio.h>
#include <sys/vfs.h>

#include "output_folder.h"

#define HIDDEN "/.stager-outputs-"
#define KEPT "/kept-"
#define TMPFS 0x01021994
#define MOST_WAITS 200 /* of 10 ms, for a process that may have been killed halfway */

static bool writes(int flags) { return !(flags & O_PATH) && (flags & O_ACCMODE) != O_RDONLY; }

bool is_output_folder(const char *name) { return *name == '.' && outputs.writers && !strcmp(name, basename(outputs.path)); }

bool is_stub_target(const char *target, size_t length)
{
    const char *name = process_is(HAS_OUTPUTS) ? memrchr(target, '/', length) : NULL;
    return name && memmem(target, name - target, HIDDEN, strlen(HIDDEN)) && target + length - name < NAME_MAX &&
           memmem(name, target + length - name, KEPT, strlen(KEPT));
}

static bool read_stub(int folder, const char *path, char target[PATH_MAX])
{
    long length = KERNEL(readlinkat, folder, path, target, PATH_MAX - 1L);
    if (length < 0) return false;
    target[length] = 0;
    return is_stub_target(target, length);
}

static OWN_FRAME bool is_stub(int folder, const char *path)
{
    char target[PATH_MAX];
    return read_stub(folder, path, target);
}

void disguise_stub(int folder, const char *name, unsigned char *type)
{
    if (*type == DT_LNK && process_is(HAS_OUTPUTS) && is_stub(folder, name)) *type = DT_REG;
}

static bool exists(int folder, const char *path) { return !KERNEL(faccessat, folder, path, F_OK); }

bool reach_stub(int folder, const char *path)
{
    static const char cause[] = ": another node still has this file open for writing, and nodes cannot share an open "
                                "file in $STAGER_OUTPUTS; write it straight to the destination\n";
    if (!path || !process_is(HAS_OUTPUTS) || !is_stub(folder, path)) return false;
    if (exists(folder, path) || !*outputs.node) return true;
    await_drain();
    if (exists(folder, path) || !is_stub(folder, path)) return true;
    size_t printable = 0;
    while ((unsigned char)path[printable] >= ' ') printable++;
    KERNEL(writev, 2, ((struct iovec[]){{"stager: ", 8}, {(char *)path, printable}, {(char *)cause, sizeof cause - 1}}), 3);
    return false;
}

static OWN_FRAME bool mark_released(const char *target)
{
    char path[PATH_MAX];
    return !KERNEL(mknodat, AT_FDCWD, joined(path, outputs.tree, "/released", strrchr(target, '/')), S_IFREG | 0600, 0);
}

static OWN_FRAME bool release(int folder, const char *path)
{
    char target[PATH_MAX];
    return read_stub(folder, path, target) && mark_released(target);
}

bool release_stub(int folder, const char *path) { return path && process_is(HAS_OUTPUTS) && release(folder, path); }

enum place { NOWHERE, OUTSIDE, INSIDE };

/* By the folder that holds it, through whichever links. */
static OWN_FRAME enum place place_of(int folder, const char *path)
{
    char parent[PATH_MAX] = ".";
    size_t length = strnlen(path, PATH_MAX - 1), root = strlen(outputs.files);
    while (length > 1 && path[length - 1] == '/') length--;
    while (length && path[length - 1] != '/') length--;
    if (length) *(char *)mempcpy(parent, path, length) = 0;
    int fd = KERNEL(openat, folder, parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
    bool found = fd >= 0 && descriptor_path(fd, parent);
    KERNEL(close, fd);
    if (!found) return NOWHERE;
    return strncmp(parent, outputs.files, root) || (parent[root] && parent[root] != '/') ? OUTSIDE : INSIDE;
}

bool leaves_outputs(int folder, const char *path, int new_folder, const char *new_path)
{
    struct stat status;
    if (!path || !new_path || !process_is(HAS_OUTPUTS) || place_of(folder, path) != INSIDE ||
        place_of(new_folder, new_path) != OUTSIDE)
        return false;
    return stat_path(folder, path, &status, AT_SYMLINK_NOFOLLOW) && (S_ISDIR(status.st_mode) || is_stub(folder, path));
}

/* Others read logs and take locks while these are open. And a disk that is short takes no new file. */
static bool goes_local(const char *path, int flags)
{
    struct statfs disk;
    const char *dot = strrchr(path, '.');
    return flags & (O_TRUNC | O_EXCL) && !(flags & O_APPEND) && !is_log_name(path) && !(dot && !strcmp(dot, ".lock")) &&
           !KERNEL(statfs, outputs.path, &disk) && disk.f_bavail >= disk.f_blocks / 8;
}

static void append_fresh_name(char *path)
{
    char *end = stpcpy(stpcpy(stpcpy(strchr(path, 0), KEPT), outputs.node), "-");
    *append_number(stpcpy(append_number(end, clock_ns(CLOCK_REALTIME)), "-"), KERNEL(gettid, 0)) = 0;
}

static bool make_empty(const char *path, mode_t mode)
{
    return !KERNEL(mknodat, AT_FDCWD, path, S_IFREG | 0600, 0) && !KERNEL(fchmodat, AT_FDCWD, path, mode & 07777);
}

/* Makes a stub, through which the open then creates the file on this node's disk; or makes it now, given a mode. */
static OWN_FRAME int link_to_node(int folder, const char *path, mode_t mode)
{
    char target[PATH_MAX];
    append_fresh_name(joined(target, outputs.path, "/files", ""));
    return mode && !make_empty(target, mode) ? -ENOSPC : KERNEL(symlinkat, target, folder, path);
}

/* In one step: if a kill left the name missing, the drain would delete the file at the destination. */
static OWN_FRAME void put_empty_file(int folder, const char *path, mode_t mode, bool on_node)
{
    char draft[PATH_MAX];
    append_fresh_name(joined(draft, outputs.tree, "/new", ""));
    if (on_node ? !link_to_node(AT_FDCWD, draft, mode) : make_empty(draft, mode))
        KERNEL(renameat2, AT_FDCWD, draft, folder, path, 0);
}

/* Once a file is drained, a second stub takes its place on the node. */
static OWN_FRAME bool is_on_node(int folder, const char *path)
{
    char target[PATH_MAX];
    struct stat status;
    return read_stub(folder, path, target) && !strncmp(target, outputs.path, strlen(outputs.path)) &&
           stat_path(AT_FDCWD, target, &status, AT_SYMLINK_NOFOLLOW) && S_ISREG(status.st_mode);
}

/* Truncated through its stub, the destination's only copy would be cut short until the job had done. So a new file takes
 * the stub's place. Returns false if another process is at it too. */
static bool replace_stub(int folder, const char *path, int flags, bool insists)
{
    struct stat link, file;
    if (!stat_path(folder, path, &link, AT_SYMLINK_NOFOLLOW) || !stat_path(folder, path, &file, 0)) return false;
    if (link.st_nlink > 1 || KERNEL(faccessat, folder, path, W_OK) || (*outputs.node && is_on_node(folder, path)))
        return true; /* it has other names, or may not be written, or is still on this node's disk */
    if (!release(folder, path) && *outputs.node && !insists) return false;
    put_empty_file(folder, path, file.st_mode, *outputs.node && goes_local(path, flags));
    return true;
}

static void announce_open(void)
{
    for (int waits = 0;; sleep_ms(10)) {
        outputs.writers->opening++;
        if (!outputs.writers->swapping) return;
        if (++waits == MOST_WAITS) outputs.writers->swapping = 0;
        outputs.writers->opening--;
    }
}

/* Returns whether the open can go ahead, or must be looked at again. */
static bool prepare(int folder, const char *path, int *flags, bool insists)
{
    bool is_new = *flags & O_CREAT && *flags & O_EXCL;
    if (is_stub(folder, path)) {
        *flags &= ~O_NOFOLLOW;
        if (is_new || !writes(*flags)) return true;
        return *flags & O_TRUNC ? replace_stub(folder, path, *flags, insists) : !*outputs.node || exists(folder, path);
    }
    if (!*outputs.node || !writes(*flags) || !(*flags & O_CREAT) || !goes_local(path, *flags) ||
        place_of(folder, path) != INSIDE)
        return true;
    int error = link_to_node(folder, path, 0);
    if (!error) *flags &= ~(O_EXCL | O_NOFOLLOW);
    return error != -EEXIST || !is_stub(folder, path);
}

bool begin_output(int folder, const char *path, int *flags)
{
    if (!process_is(HAS_OUTPUTS)) return true;
    for (int waits = 0;; sleep_ms(10)) {
        if (writes(*flags)) announce_open();
        if (!path || !(writes(*flags) || *flags & O_NOFOLLOW) || prepare(folder, path, flags, ++waits >= MOST_WAITS / 4) ||
            waits == MOST_WAITS)
            return true;
        outputs.writers->opening--; /* the drain, which is waited for here, waits for this count */
        if (!is_stub(folder, path) || reach_stub(folder, path)) continue;
        announce_open();
        return false;
    }
}

/* tmpfs leaves a file's times as they are when a mapping is read and then written, and the drain goes by them. */
static OWN_FRAME void expect_mapped_writes(int fd)
{
    char path[PATH_MAX];
    struct statfs disk;
    if (known_descriptor(fd) && known_descriptor(fd)->output && !KERNEL(fstatfs, fd, &disk) && disk.f_type == TMPFS &&
        descriptor_path(fd, path) && !strncmp(path, outputs.path, strlen(outputs.path)))
        KERNEL(fchown, fd, -1, -1);
}

void finish_output(int fd, int flags)
{
    if (!process_is(HAS_OUTPUTS) || !writes(flags)) return;
    if (fd >= 0) note_output(fd);
    if ((flags & (O_ACCMODE | O_TRUNC)) == O_RDWR) expect_mapped_writes(fd);
    outputs.writers->opening--;
}

void note_output(int fd)
{
    struct stat status;
    if (!process_is(HAS_OUTPUTS) || !stat_descriptor(fd, &status) || !S_ISREG(status.st_mode) ||
        status.st_dev != outputs.device)
        return;
    struct descriptor *known = descriptor_to_note(fd);
    if (known) *writer_slot(status.st_ino) = known->output = status.st_ino << PID_BITS | memory_owner;
}

__attribute__((destructor)) void close_outputs(void)
{
    for (int fd = 0; outputs.writers && fd < descriptor_limit && !memory_is_borrowed(); fd++)
        if (known_descriptor(fd)) close_output(known_descriptor(fd), -1);
}

#define EXIT(name)                 \
    WRAP(void, name, (int status)) \
    {                              \
        close_outputs();           \
        NEXT(name)(status);        \
    }

EXIT(_exit)
EXIT(_Exit)
