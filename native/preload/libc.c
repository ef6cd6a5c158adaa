#include "libc.h"

#include <dirent.h>
#include <dlfcn.h>
#include <string.h>
#include <sys/sysmacros.h>

extern struct next __start_stager_next[] __attribute__((visibility("hidden")));
extern struct next __stop_stager_next[] __attribute__((visibility("hidden")));

long missing_function(void)
{
    errno = ENOSYS;
    return -1;
}

_Atomic bool found_every_next;

/* musl has no open64 and its kin, nor has glibc before 2.28 fcntl64. With a 64-bit off_t the plain name is the same. */
static void *find_plain_name(const char *name)
{
    char plain[64];
    const char *digits = strstr(name, "64");
    if (!digits) return NULL;
    strcpy(mempcpy(plain, name, digits - name), digits + 2);
    return dlsym(RTLD_NEXT, plain);
}

void *find_next(struct next *next)
{
    int errno_before = errno;
    void *function = dlsym(RTLD_NEXT, next->name);
    if (!function && (function = find_plain_name(next->name))) dlerror();
    if (!function) {
        dlerror();
        function = (void *)missing_function;
    }
    atomic_store_explicit(&next->function, function, memory_order_relaxed);
    errno = errno_before;
    return function;
}

/* dlsym takes locks, so it must be done with before any signal handler or forked child calls a wrapper. */
void find_every_next(void)
{
    for (struct next *next = __start_stager_next; next < __stop_stager_next; next++) next_function(next);
    found_every_next = true;
}

void drop_deleted_mark(char *path)
{
    static const char mark[] = " (deleted)";
    size_t length = strlen(path);
    if (length >= sizeof mark && !strcmp(path + length - strlen(mark), mark)) path[length - strlen(mark)] = '\0';
}

bool each_descriptor(void (*visit)(int fd, void *context), void *context)
{
    int folder = KERNEL(openat, AT_FDCWD, "/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return false;
    _Alignas(struct dirent64) char listing[512];
    for (long size; (size = KERNEL(getdents64, folder, listing, sizeof listing)) > 0;) {
        for (long at = 0; at < size;) {
            const struct dirent64 *item = (const struct dirent64 *)(listing + at);
            at += item->d_reclen;
            int fd = 0;
            for (const char *digit = item->d_name; *digit >= '0'; digit++) fd = fd * 10 + (*digit - '0');
            if (item->d_name[0] != '.' && fd != folder) visit(fd, context);
        }
    }
    KERNEL(close, folder);
    return true;
}

static uint64_t take_number(char **text, unsigned base)
{
    uint64_t number = 0;
    for (char digit; (digit = **text) && strchr("0123456789abcdef", digit); ++*text)
        number = number * base + (digit <= '9' ? digit - '0' : digit - 'a' + 10);
    *text += **text != '\0';
    return number;
}

int64_t descriptor_offset(int fd)
{
    long offset = KERNEL(lseek, fd, 0L, SEEK_CUR);
    if (!is_disk_error(-offset)) return offset;
    /* XFS refuses even that once it has shut down. */
    char text[48];
    append_number(stpcpy(text, "/proc/self/fdinfo/"), fd);
    int facts = KERNEL(openat, AT_FDCWD, text, O_RDONLY | O_CLOEXEC);
    if (facts < 0) return facts;
    long length = KERNEL(read, facts, text, sizeof text - 1);
    KERNEL(close, facts);
    if (length <= 0) return offset;
    text[length] = '\0';
    return take_number(&(char *){text + strlen("pos:\t")}, 10);
}

/* A line of /proc/self/maps: "start-end r--s offset major:minor inode path". */
static void visit_mapping(char *line, void (*visit)(const struct mapping *))
{
    char *path = strchr(line, '/');
    if (!path) return;
    struct mapping mapping = {.path = path};
    mapping.start = take_number(&line, 16);
    mapping.end = take_number(&line, 16);
    mapping.access = line;
    line += 5;
    mapping.offset = take_number(&line, 16);
    unsigned major = take_number(&line, 16);
    mapping.device = makedev(major, take_number(&line, 16));
    mapping.inode = take_number(&line, 10);
    drop_deleted_mark(path);
    for (char *escape = path; (escape = strstr(escape, "\\012")); *escape = '\n')
        memmove(escape, escape + 3, strlen(escape + 3) + 1);
    visit(&mapping);
}

void each_mapping(void (*visit)(const struct mapping *))
{
    const size_t size = 16 * PATH_MAX;
    int maps = KERNEL(openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    if (maps < 0) return;
    char *text = map_memory(size);
    size_t held = 0;
    for (long count; text && (count = KERNEL(read, maps, text + held, size - held)) > 0;) {
        char *line = text, *end = text + held + count;
        for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
            *newline = '\0';
            visit_mapping(line, visit);
        }
        held = end - line;
        memmove(text, line, held);
    }
    unmap_memory(text, size);
    KERNEL(close, maps);
}
