#include "kernel.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/mman.h>

void *map_memory(size_t size)
{
    long address = KERNEL(mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);
    return address < 0 ? NULL : (void *)address;
}

void unmap_memory(void *memory, size_t size)
{
    if (memory) KERNEL(munmap, memory, size);
}

char *append_number(char *text, uint64_t number)
{
    if (number > 9) text = append_number(text, number / 10);
    *text++ = '0' + number % 10;
    *text = 0;
    return text;
}

const char *descriptor_link(int fd, char link[DESCRIPTOR_LINK_SIZE])
{
    append_number(stpcpy(link, "/proc/self/fd/"), (unsigned)fd);
    return link;
}

size_t descriptor_path(int fd, char path[PATH_MAX])
{
    char link[DESCRIPTOR_LINK_SIZE];
    long length = KERNEL(readlinkat, AT_FDCWD, descriptor_link(fd, link), path, (size_t)PATH_MAX);
    if (length <= 0 || length == PATH_MAX || path[0] != '/') return 0;
    path[length] = '\0';
    return length;
}

static const char *after_last_parent_step(const char *path)
{
    const char *rest = path;
    for (const char *step = path; (step = strstr(step, "../")); step += 3)
        if (step == path || step[-1] == '/') rest = step + 3;
    return rest;
}

/* `..` after a symbolic link leads where only the kernel knows, so it resolves the path up to the last one. */
bool make_absolute(int folder_fd, const char *path, char absolute[PATH_MAX])
{
    if (strlen(path) >= PATH_MAX) return false;
    const char *rest = after_last_parent_step(path);
    long length = 0;
    if (rest != path) {
        *(char *)mempcpy(absolute, path, rest - path) = 0;
        int fd = KERNEL(openat, folder_fd, absolute, O_PATH | O_DIRECTORY | O_CLOEXEC);
        if (fd < 0) return false;
        length = descriptor_path(fd, absolute);
        KERNEL(close, fd);
    } else if (*path != '/' && folder_fd == AT_FDCWD) {
        length = KERNEL(getcwd, absolute, (size_t)PATH_MAX) - 1;
    } else if (*path != '/') {
        length = descriptor_path(folder_fd, absolute);
    }
    bool has_start = length > 0 ? *absolute == '/' : rest == path && *path == '/';
    if (!has_start || length + strlen(rest) + 2 > PATH_MAX) return false;

    char *end = absolute + (length > 1 ? length : 0);
    while (*rest) {
        size_t part = strcspn(rest, "/");
        if (part && !(part == 1 && *rest == '.')) {
            *end++ = '/';
            end = mempcpy(end, rest, part);
        }
        rest += part + (rest[part] == '/');
    }
    *end = 0;
    return true;
}

bool is_kernel_type(uint32_t type)
{
    static const uint32_t types[] = {
        PROC_SUPER_MAGIC,
        SYSFS_MAGIC,
        CGROUP_SUPER_MAGIC,
        DEBUGFS_MAGIC,
        SECURITYFS_MAGIC,
        SELINUX_MAGIC,
        PSTOREFS_MAGIC,
        EFIVARFS_MAGIC,
        BINFMTFS_MAGIC,
        HUGETLBFS_MAGIC,
        0x63677270 /* cgroup2 */,
        0x74726163 /* tracefs */,
        0xcafe4a11 /* bpf */,
        0x6e736673 /* nsfs */,
        0x62656570 /* configfs */,
        0x19800202 /* mqueue */,
        0x65735543 /* fusectl */,
        0x07655821 /* resctrl */,
    };
    for (size_t at = 0; at < COUNT(types); at++)
        if (types[at] == type) return true;
    return false;
}
