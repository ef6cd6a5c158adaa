#include "moves.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define JOURNAL_LIMIT (16 << 20)

/* Stored with only as much of `names` as is used, rounded up to 8 bytes. */
struct move {
    uint64_t inode;
    uint32_t size, new_name;
    char names[2 * PATH_MAX + 8]; /* a folder's old name, or nothing; then the new name */
};

static OWN_FRAME int open_journal(int flags)
{
    char path[PATH_MAX + 8];
    strcpy(stpcpy(path, job.file), ".moves");
    return KERNEL(openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

struct move *begin_move(int folder, const char *path, const struct stat *moved)
{
    if (!job.head->hits || !(S_ISDIR(moved->st_mode) || index_was_copied(&job, moved->st_dev, moved->st_ino)))
        return NULL;
    struct move *move = map_memory(sizeof *move);
    if (move) {
        move->inode = moved->st_ino;
        move->new_name = 1 + (S_ISDIR(moved->st_mode) ? resolved_path(folder, path, move->names) : 0);
    }
    return move;
}

static void append(const struct move *move)
{
    int journal = open_journal(O_WRONLY | O_APPEND | O_CREAT);
    if (journal < 0) return;
    struct rlimit limit; /* a write past it would kill the job */
    if (KERNEL(lseek, journal, 0L, SEEK_END) < JOURNAL_LIMIT && !KERNEL(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) &&
        limit.rlim_cur > 2 * JOURNAL_LIMIT)
        KERNEL(write, journal, move, (size_t)move->size);
    KERNEL(close, journal);
}

static void publish(struct move *move, size_t new_length)
{
    if (new_length) {
        move->size = (offsetof(struct move, names) + move->new_name + new_length + 8) & ~7u;
        append(move);
        if (job.head->rewrites) job.head->rewrites++; /* a reader may have looked for the file just too early */
    }
    unmap_memory(move, sizeof *move);
}

void finish_move(struct move *move, int folder, const char *path, bool succeeded)
{
    if (move) publish(move, succeeded ? resolved_path(folder, path, move->names + move->new_name) : 0);
}

/* Leaves out the usual cases: a file under its planned name, and one that is opened again and again. */
static bool is_news(const struct move *move)
{
    static _Atomic uint64_t last_noted;
    if (move->new_name > 1) return true;
    uint32_t id = job.head->folder_moves ? NO_ENTRY : index_find(&job, AT_FDCWD, move->names + 1);
    if (id != NO_ENTRY && index_entry(&job, id)->source.inode == move->inode) return false;
    uint64_t key = move->inode;
    for (const char *at = move->names + 1; *at; at++) key = key * 1099511628211u + *at;
    return atomic_exchange(&last_noted, key) != key;
}

void note_name(int folder, const char *path)
{
    struct stat status;
    struct move *move = stat_path(folder, path, &status, 0) ? begin_move(folder, path, &status) : NULL;
    if (!move) return;
    int handle = KERNEL(openat, folder, path, O_PATH | O_CLOEXEC);
    size_t length = handle < 0 ? 0 : descriptor_path(handle, move->names + move->new_name);
    if (handle >= 0) KERNEL(close, handle);
    publish(move, length && is_news(move) ? length : 0);
}

/* NULL at the end, or where a full disk cut the journal. */
static const struct move *move_at(const char *at, const char *end)
{
    const size_t head = offsetof(struct move, names);
    const struct move *move = (const struct move *)at;
    if ((size_t)(end - at) <= head || move->size <= head || move->size % 8 || move->size > (size_t)(end - at))
        return NULL;
    return move->new_name && move->new_name < move->size - head && !at[move->size - 1] ? move : NULL;
}

static const char *follow_folders(const char *name, const char *at, const char *end, char *path)
{
    if (strlen(name) >= PATH_MAX) return name;
    strcpy(path, name);
    for (const struct move *move; (move = move_at(at, end)); at += move->size) {
        size_t old_length = move->new_name - 1;
        if (!old_length || strlen(path) <= old_length || memcmp(path, move->names, old_length) ||
            path[old_length] != '/')
            continue;
        size_t new_length = strlen(move->names + move->new_name), rest = strlen(path + old_length) + 1;
        if (new_length + rest <= PATH_MAX) {
            memmove(path + new_length, path + old_length, rest);
            memcpy(path, move->names + move->new_name, new_length);
        }
    }
    return path;
}

int try_later_names(const char *path, uint64_t inode, int (*attempt)(const char *, void *), void *context)
{
    int journal = open_journal(O_RDONLY), fd = -1;
    if (journal < 0) return -1;
    long size = KERNEL(lseek, journal, 0L, SEEK_END);
    long address = KERNEL(mmap, NULL, size, PROT_READ, MAP_SHARED, journal, 0L);
    KERNEL(close, journal);
    if (address < 0) return -1;
    char *name = map_memory(PATH_MAX);
    if (name) {
        const char *at = (const char *)address, *end = at + size;
        fd = attempt(follow_folders(path, at, end, name), context);
        for (const struct move *move; fd < 0 && (move = move_at(at, end)); at += move->size)
            if (move->inode == inode)
                fd = attempt(follow_folders(move->names + move->new_name, at, end, name), context);
    }
    unmap_memory(name, PATH_MAX);
    unmap_memory((void *)address, size);
    return fd;
}
