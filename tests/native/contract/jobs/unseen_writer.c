/* Changes the files of a folder, each in the way that it is named after, by system calls alone. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int put(int folder, const char *name, int size)
{
    char data[9000];
    for (int at = 0; at < size; at++) data[at] = "new"[at % 3];
    int fd = syscall(SYS_openat, folder, name, O_WRONLY | O_CREAT, 0644);
    return syscall(SYS_write, fd, data, size) != size || syscall(SYS_close, fd);
}

int change(const char *path)
{
    struct stat before;
    int folder = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY);
    return syscall(SYS_newfstatat, folder, "same-time", &before, 0) || put(folder, "in-place", 6000) ||
           put(folder, "longer", 9000) || put(folder, "same-time", 6000) ||
           syscall(SYS_utimensat, folder, "same-time", (struct timespec[]){before.st_atim, before.st_mtim}, 0) ||
           put(folder, "draft", 6000) || syscall(SYS_renameat2, folder, "draft", folder, "replaced", 0) ||
           syscall(SYS_unlinkat, folder, "removed", 0) || syscall(SYS_close, folder);
}

int main(int count, char **words) { return count != 2 || change(words[1]); }
