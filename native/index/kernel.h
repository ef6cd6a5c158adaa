/* Asking the kernel past libc, for the index, the copier and the preload library. Nothing here changes errno. */
#ifndef STAGER_KERNEL_H
#define STAGER_KERNEL_H

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* A system call that returns -errno. */
#define KERNEL(name, ...)                                      \
    ({                                                         \
        int errno_before = errno;                              \
        long kernel_result = syscall(SYS_##name, __VA_ARGS__); \
        if (kernel_result == -1) kernel_result = -errno;       \
        errno = errno_before;                                  \
        kernel_result;                                         \
    })

/* For functions with a path buffer, which callers that do not need it must not carry on a signal handler's stack. */
#define OWN_FRAME __attribute__((noinline))

#define COUNT(array) (sizeof(array) / sizeof *(array))

#define SECOND 1000000000LL

static inline int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline struct timespec to_timespec(int64_t ns)
{
    int64_t rest = ns % SECOND;
    return (struct timespec){ns / SECOND - (rest < 0), rest < 0 ? rest + SECOND : rest};
}

static inline void sleep_ms(int ms) { KERNEL(nanosleep, (&(struct timespec){ms / 1000, ms % 1000 * 1000000L}), NULL); }

/* What a failed disk, or a file system that has shut down, answers. */
static inline bool is_disk_error(int error)
{
    return error == EIO || error == EUCLEAN || error == EBADMSG || error == ENODATA || error == ENXIO || error == ENODEV;
}

static inline bool stat_descriptor(int fd, struct stat *status) { return KERNEL(fstat, fd, status) == 0; }

static inline bool stat_path(int folder, const char *path, struct stat *status, int flags)
{
    return KERNEL(newfstatat, folder, path, status, flags) == 0;
}

static inline int set_modification_time(int fd, int64_t ns)
{
    return syscall(SYS_utimensat, fd, NULL, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, to_timespec(ns)}, 0);
}

/* Zeroed private memory, or NULL. malloc is no use in a signal handler. */
void *map_memory(size_t size);
void unmap_memory(void *memory, size_t size);

/* Writes the number in decimal and returns the end. printf is no use in a signal handler. */
char *append_number(char *text, uint64_t number);

#define DESCRIPTOR_LINK_SIZE 32
const char *descriptor_link(int fd, char link[DESCRIPTOR_LINK_SIZE]);

/* What the kernel calls an open file. Returns the length, or 0. */
size_t descriptor_path(int fd, char path[PATH_MAX]);

/* For a path as open(2) takes it. Links stay as they are spelt, except before a `..`. */
bool make_absolute(int folder_fd, const char *path, char absolute[PATH_MAX]);

/* Whether a file system of this statfs type makes its files up at each read, as proc does. */
bool is_kernel_type(uint32_t type);

#endif
