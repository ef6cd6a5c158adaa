/* The rename journal: the names that the job has given to files of which it may have a copy open. */
#include <sys/resource.h>

#include "table.h"

#define JOURNAL_LIMIT (16 << 20)

/* Stored with only as much of `names` as is used, rounded up to 8 bytes. */
struct rename {
    uint64_t inode;
    uint32_t size, new_name;
    char names[2 * PATH_MAX + 8]; /* a folder's old name, or nothing; then the new name */
};

static OWN_FRAME int open_journal(struct index *index, int flags)
{
    char path[PATH_MAX + 16];
    strcpy(stpcpy(path, index->file), ".renames");
    return KERNEL(openat, AT_FDCWD, path, flags | O_CLOEXEC, 0600);
}

/* What the kernel calls a name in a folder, with no link followed at its end. Returns the length, or 0. */
static size_t resolved_path(int folder, const char *name, char *path)
{
    int handle = KERNEL(openat, folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (handle < 0) return 0;
    size_t length = descriptor_path(handle, path);
    KERNEL(close, handle);
    return length;
}

struct rename *journal_begin(struct index *index, int folder, const char *path, const struct stat *moved)
{
    if (!index->head->hits || !(S_ISDIR(moved->st_mode) || index_was_copied(index, moved->st_dev, moved->st_ino)))
        return NULL;
    struct rename *record = map_memory(sizeof *record);
    if (record) {
        record->inode = moved->st_ino;
        record->new_name = 1 + (S_ISDIR(moved->st_mode) ? resolved_path(folder, path, record->names) : 0);
    }
    return record;
}

static void append(struct index *index, const struct rename *record)
{
    int journal = open_journal(index, O_WRONLY | O_APPEND | O_CREAT);
    if (journal < 0) return;
    struct rlimit limit; /* a write past it would kill the job */
    if (KERNEL(lseek, journal, 0L, SEEK_END) < JOURNAL_LIMIT && !KERNEL(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) &&
        limit.rlim_cur > 2 * JOURNAL_LIMIT)
        KERNEL(write, journal, record, (size_t)record->size);
    KERNEL(close, journal);
}

static void publish(struct index *index, struct rename *record, size_t new_length)
{
    if (new_length) {
        record->size = (offsetof(struct rename, names) + record->new_name + new_length + 8) & ~7u;
        append(index, record);
        if (index->head->rewrites) index->head->rewrites++; /* a reader may have looked for the file just too early */
    }
    unmap_memory(record, sizeof *record);
}

void journal_finish(struct index *index, struct rename *record, int folder, const char *path, bool succeeded)
{
    if (record) publish(index, record, succeeded ? resolved_path(folder, path, record->names + record->new_name) : 0);
}

/* Leaves out the usual cases: a file under its planned name, and one that is opened again and again. */
static bool is_news(struct index *index, const struct rename *record)
{
    static _Atomic uint64_t last_noted;
    if (record->new_name > 1) return true;
    uint32_t id = index->head->folder_moves ? NO_ENTRY : index_find(index, AT_FDCWD, record->names + 1);
    if (id != NO_ENTRY && index_entry(index, id)->source.inode == record->inode) return false;
    uint64_t key = record->inode;
    for (const char *at = record->names + 1; *at; at++) key = key * 1099511628211u + *at;
    return atomic_exchange(&last_noted, key) != key;
}

void journal_name(struct index *index, int folder, const char *path)
{
    struct stat status;
    struct rename *record = stat_path(folder, path, &status, 0) ? journal_begin(index, folder, path, &status) : NULL;
    if (!record) return;
    int handle = KERNEL(openat, folder, path, O_PATH | O_CLOEXEC);
    size_t length = handle < 0 ? 0 : descriptor_path(handle, record->names + record->new_name);
    if (handle >= 0) KERNEL(close, handle);
    publish(index, record, length && is_news(index, record) ? length : 0);
}

/* NULL at the end, or where a full disk cut the journal. */
static const struct rename *record_at(const char *at, const char *end)
{
    const size_t head = offsetof(struct rename, names);
    const struct rename *record = (const struct rename *)at;
    if ((size_t)(end - at) <= head || record->size <= head || record->size % 8 || record->size > (size_t)(end - at))
        return NULL;
    return record->new_name && record->new_name < record->size - head && !at[record->size - 1] ? record : NULL;
}

static const char *follow_folders(const char *name, const char *at, const char *end, char *path)
{
    if (strlen(name) >= PATH_MAX) return name;
    strcpy(path, name);
    for (const struct rename *record; (record = record_at(at, end)); at += record->size) {
        size_t old_length = record->new_name - 1;
        if (!old_length || strlen(path) <= old_length || memcmp(path, record->names, old_length) ||
            path[old_length] != '/')
            continue;
        size_t new_length = strlen(record->names + record->new_name), rest = strlen(path + old_length) + 1;
        if (new_length + rest <= PATH_MAX) {
            memmove(path + new_length, path + old_length, rest);
            memcpy(path, record->names + record->new_name, new_length);
        }
    }
    return path;
}

int try_later_names(struct index *index, const char *path, uint64_t inode, int (*attempt)(const char *, void *),
                    void *context)
{
    int journal = open_journal(index, O_RDONLY), fd = -ENOENT;
    if (journal < 0) return -ENOENT;
    long size = KERNEL(lseek, journal, 0L, SEEK_END);
    char *records = map_memory(size); /* a mapping of the file would kill the job if the disk failed */
    long length = KERNEL(pread64, journal, records, size, 0L);
    KERNEL(close, journal);
    char *name = length > 0 ? map_memory(PATH_MAX) : NULL;
    if (name) {
        const char *at = records, *end = at + length;
        fd = attempt(follow_folders(path, at, end, name), context);
        for (const struct rename *record; fd < 0 && (record = record_at(at, end)); at += record->size)
            if (record->inode == inode)
                fd = attempt(follow_folders(record->names + record->new_name, at, end, name), context);
    }
    unmap_memory(name, PATH_MAX);
    unmap_memory(records, size);
    return fd;
}
