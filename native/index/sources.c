/* Looking at source files. For those that are not checked at each open, the folders and links on their paths
 * are watched, so that the job's own renames of them are noticed. */
#include "table.h"

#define MAX_LINK_DEPTH 8
#define LEADS_NO_FURTHER 1 /* a file does not count as walked: the job may put a folder in its place */

static bool probe_watched(struct index *index, uint64_t device, uint64_t inode, bool adds)
{
    struct table table = table_in(index->whole);
    return set_probe(table.watched, watched_words(table.slot_count), hash_file(device, inode), adds);
}

static int watch(struct index *, const char *path, size_t length, unsigned depth);

static OWN_FRAME int watch_link_target(struct index *index, const char *link, unsigned depth)
{
    char target[PATH_MAX];
    size_t folder = base_name(link) - link;
    memcpy(target, link, folder);
    long length = KERNEL(readlinkat, AT_FDCWD, link, target + folder, PATH_MAX - folder);
    if (length < 0) return length;
    if (folder + length == PATH_MAX || depth == MAX_LINK_DEPTH) return -ELOOP;
    return target[folder] == '/' ? watch(index, target + folder, length, depth + 1)
                                 : watch(index, target, folder + length, depth + 1);
}

static int watch_one(struct index *index, const char *path, unsigned depth)
{
    struct head *head = index->head;
    struct attributes found;
    uint32_t moves;
    do { /* a rename between the stat and the entry in the set would go unnoticed */
        moves = head->folder_moves;
        int error = read_attributes(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, &found);
        if (error || !(S_ISDIR(found.mode) || S_ISLNK(found.mode))) return error ? error : LEADS_NO_FURTHER;
        if (!probe_watched(index, found.device, found.inode, true)) head->watched_is_full = true;
    } while (moves != head->folder_moves);
    return S_ISLNK(found.mode) ? watch_link_target(index, path, depth) : 0;
}

/* Watches each folder and link in the first `length` bytes of the path, once per generation. */
static int watch(struct index *index, const char *path, size_t length, unsigned depth)
{
    struct head *head = index->head;
    uint64_t generation = mix(head->generation | (uint64_t)head->watched_removals << 32), key = hash_text(path, length) ^ generation;
    if (head->walked[key % COUNT(head->walked)] == key) return 0;

    char prefix[length + 1];
    memcpy(prefix, path, length);
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/') continue;
        key = hash_text(path, end) ^ generation;
        if (head->walked[key % COUNT(head->walked)] == key) continue;
        prefix[end] = 0;
        int error = watch_one(index, prefix, depth);
        if (error) return error < 0 ? error : 0;
        prefix[end] = '/';
        head->walked[key % COUNT(head->walked)] = key;
    }
    return 0;
}

int inspect_source(struct index *index, const char *path, int flags, bool watches, struct attributes *attributes)
{
    if (*path != '/') return -EINVAL;
    if (strlen(path) >= PATH_MAX) return -ENAMETOOLONG;
    int error = watches ? watch(index, path, base_name(path) - path - 1, 0) : 0;
    if (!error) error = read_attributes(AT_FDCWD, path, flags | AT_SYMLINK_NOFOLLOW, attributes);
    if (error || S_ISREG(attributes->mode)) return error;

    bool is_symlink = S_ISLNK(attributes->mode);
    if (watches && (error = watch_one(index, path, 0)) < 0) return error;
    if (!is_symlink) return 0;
    error = read_attributes(AT_FDCWD, path, flags, attributes);
    attributes->is_symlink = true;
    return error;
}

/* The next folder that anyone makes may get the same inode number. */
static bool unwatch(struct index *index, const struct stat *removed)
{
    struct table table = table_in(index->whole);
    if (!set_remove(table.watched, watched_words(table.slot_count), hash_file(removed->st_dev, removed->st_ino))) return false;
    index->head->watched_removals++;
    return true;
}

void index_folder_changed(struct index *index, const struct stat *before, bool removed)
{
    struct head *head = index->head;
    if (!head) return;
    head->folder_moves++;
    if (!index_has_table(index)) return;
    bool is_last_name = removed && (S_ISDIR(before->st_mode) || before->st_nlink == 1);
    if (!(is_last_name ? unwatch(index, before) : probe_watched(index, before->st_dev, before->st_ino, false))) return;
    if (removed && S_ISDIR(before->st_mode)) return; /* it was empty, so no copy's path led through it any more */
    uint32_t generation = ++head->generation;
    for (uint32_t known = head->moved_generation; known < generation;) atomic_compare_exchange_weak(&head->moved_generation, &known, generation);
}
