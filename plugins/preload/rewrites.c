#include "rewrites.h"

#include <string.h>
#include <sys/mman.h>

#include "copies.h"
#include "turns.h"

_Atomic uint32_t rewrites_followed;
_Atomic bool uses_record_locks;

struct replacement {
    int original, source, mark;
    struct stat copy;
};

static void replace(int fd, int source)
{
    int flags = KERNEL(fcntl, fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0;
    KERNEL(dup3, source, fd, flags);
}

static void replace_if_duplicate(int fd, void *context)
{
    const struct replacement *replacement = context;
    struct stat status;
    if (fd != replacement->original && KERNEL(fcntl, fd, F_GETSIG) == replacement->mark &&
        stat_descriptor(fd, &status) && status.st_dev == replacement->copy.st_dev &&
        status.st_ino == replacement->copy.st_ino)
        replace(fd, replacement->source);
}

static void move_descriptor(int fd, void *only_rewritten)
{
    struct replacement replacement = {.original = fd, .mark = 33 + fd % 31};
    long flags = KERNEL(fcntl, fd, F_GETFL);
    if (flags < 0 || flags & O_PATH) return;
    uint32_t id = stat_descriptor(fd, &replacement.copy) ? identify_copy(fd, &replacement.copy) : NO_ENTRY;
    if (id == NO_ENTRY || (only_rewritten && !(index_entry(&job, id)->status & WRITTEN))) return;
    if ((replacement.source = companion_of(fd, id)) < 0) return;
    KERNEL(fcntl, replacement.source, F_SETFL, flags);
    copy_offset(fd, replacement.source);
    /* Duplicates must go on sharing an offset. They also share this setting, which means nothing for a file. */
    KERNEL(fcntl, fd, F_SETSIG, replacement.mark);
    each_descriptor(replace_if_duplicate, &replacement);
    replace(fd, replacement.source);
    struct descriptor *known = descriptor_to_note(fd);
    if (known && !uses_record_locks) close_companion(known);
}

static uint64_t take_hex(char **text)
{
    uint64_t number = 0;
    for (char digit; (digit = **text) && strchr("0123456789abcdef", digit); ++*text)
        number = number * 16 + (digit <= '9' ? digit - '0' : digit - 'a' + 10);
    *text += **text != '\0';
    return number;
}

/* A line of /proc/self/maps: "start-end r--s offset device inode path". */
static void move_mapping(char *line)
{
    uint64_t start = take_hex(&line), end = take_hex(&line);
    char *path = strchr(line, '/');
    /* A writable mapping of a copy is private, and may hold the program's own changes. */
    if (!path || path < line + 5 || strncmp(line, "r--", 3)) return;
    int sharing = line[3] == 's' ? MAP_SHARED : MAP_PRIVATE;
    line += 5;
    uint64_t offset = take_hex(&line);
    drop_deleted_mark(path);
    for (char *escape = path; (escape = strstr(escape, "\\012")); *escape = '\n')
        memmove(escape, escape + 3, strlen(escape + 3) + 1);
    uint32_t id = index_find_copy(&job, path);
    int source = id != NO_ENTRY && index_entry(&job, id)->status & WRITTEN ? open_source(id, O_RDONLY) : -1;
    if (source < 0) return;
    KERNEL(mmap, start, end - start, PROT_READ, sharing | MAP_FIXED, source, offset);
    if (!uses_record_locks) KERNEL(close, source);
}

static void move_mappings(void)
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
            move_mapping(line);
        }
        held = end - line;
        memmove(text, line, held);
    }
    unmap_memory(text, size);
    KERNEL(close, maps);
}

static void move_rewritten(int unused)
{
    (void)unused;
    uint32_t rewrites = job.head->rewrites;
    if (rewrites == rewrites_followed || !index_has_table(&job)) return;
    if (each_descriptor(move_descriptor, &rewrites) && !memory_is_borrowed()) {
        move_mappings();
        rewrites_followed = rewrites;
    }
}

static void move_one(int fd) { move_descriptor(fd, NULL); }

void leave_rewritten_copies(void) { move_in_turn(move_rewritten, 0); }

void leave_copy(int fd) { move_in_turn(move_one, fd); }
