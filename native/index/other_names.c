/* A planned file under another name: through a symbolic link, a hard link or a bind mount. It is known by its inode.
 *
 * On Lustre a stat before an open is a request of its own, which unplanned files must not pay. So the source is opened
 * first, and the descriptor tells which file it is. Once that has found a planned file, files of its kind in its folder
 * are looked up instead of opened, until one turns out to be unplanned.
 */
#include <sys/sysmacros.h>

#include "table.h"

static _Atomic uint32_t promising_kinds[4096];

/* Stands for the folder as it is spelt, and the extension. */
static uint64_t kind_of(const char *path)
{
    const char *name = base_name(path), *extension = strrchr(name, '.');
    uint64_t kind = mix(hash_text(path, name - path) + (extension ? hash_text(extension, strlen(extension)) : 0));
    return kind | 1ULL << 63; /* never that of an empty slot */
}

static void note_outcome(const char *path, bool found)
{
    uint64_t kind = kind_of(path);
    _Atomic uint32_t *slot = &promising_kinds[kind % COUNT(promising_kinds)];
    if (found || *slot == kind >> 32) *slot = found ? kind >> 32 : 0;
}

bool index_expects_other_name(const char *path)
{
    uint64_t kind = kind_of(path);
    return promising_kinds[kind % COUNT(promising_kinds)] == kind >> 32;
}

bool is_copied_under_other_name(struct index *index, uint32_t id)
{
    const struct attributes *source = &index_entry(index, id)->source;
    bool comes_earlier = true; /* of two that are begun at once, the one that is found first goes on */
    uint64_t probe = 0;
    for (uint32_t other; (other = index_next_entry_of(index, source->device, source->inode, &probe)) != NO_ENTRY;) {
        const struct entry *entry = index_entry(index, other);
        enum state state = state_of(entry->status);
        comes_earlier &= other != id;
        if ((state == READY || (state == COPYING && comes_earlier)) &&
            same_version(VERSION_OF(source), VERSION_OF(&entry->source)))
            return true;
    }
    return false;
}

static struct found_file find_file(struct index *index, int folder_fd, const char *path, int flags)
{
    const struct found_file none = {NO_ENTRY, 0};
    struct statx known; /* as the client holds it: an inode's number and type never change */
    if (KERNEL(statx, folder_fd, path, flags | AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &known) || !S_ISREG(known.stx_mode))
        return none;
    uint32_t id = entry_with_copy(index, makedev(known.stx_dev_major, known.stx_dev_minor), known.stx_ino);
    if (id == NO_ENTRY) return none;
    const struct entry *entry = index_entry(index, id);
    struct found_file found = {id, entry->status};
    if (state_of(found.status) != READY) return entry->status & GONE ? none : found;

    /* The number alone proves nothing: a snapshot's file has it too, and so may one made after the source was removed. */
    struct attributes copied = entry->source, now;
    if (!is_same_here(index, id, &copied) || read_attributes(folder_fd, path, flags, &now)) return none;
    bool is_same = copied.device == now.device && same_version(VERSION_OF(&copied), VERSION_OF(&now));
    return is_same || !index_current(index, id, NULL) ? found : none;
}

uint32_t index_find_file(struct index *index, int fd, int folder_fd, const char *path, int flags, struct found_file *found)
{
    if (!index_has_table(index) || !index->head->entry_count) return NO_ENTRY;
    *found = fd >= 0 ? find_file(index, fd, "", AT_EMPTY_PATH)
                     : find_file(index, folder_fd, path, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0);
    note_outcome(path, found->id != NO_ENTRY);
    return found->id;
}

int index_open_found(struct index *index, const struct found_file *found, int flags)
{
    int fd = state_of(found->status) == READY ? index_reopen(index, found->id, flags) : -1;
    if (fd < 0 || is_same_copy(index_entry(index, found->id)->status, found->status)) return fd;
    KERNEL(close, fd); /* a later copy may be of another file */
    return -1;
}

/* Programs tell a file's format by its name, and a blob in a model cache has none that would do. */
static bool link_as(struct index *index, uint32_t id, const char *name, char link[PATH_MAX])
{
    char copy[PATH_MAX];
    struct tier *tier = &index->head->tiers[index_entry(index, id)->tier % MAX_TIERS];
    if (strlen(name) > NAME_MAX || !index_copy_path(index, id, copy)) return false;
    char *end = stpcpy(stpcpy(link, tier->folder), LINKS_FOLDER);
    KERNEL(mkdirat, AT_FDCWD, link, 0700);
    end = append_number(end, id);
    int made = !KERNEL(mkdirat, AT_FDCWD, link, 0700);
    strcpy(stpcpy(end, "/"), name);
    long error = KERNEL(symlinkat, copy, AT_FDCWD, link);
    made += !error;
    tier->inodes += made;
    tier->bytes += made * tier->block_size;
    return !error || error == -EEXIST;
}

bool index_pin_found(struct index *index, const struct found_file *found, const char *path, char copy[PATH_MAX])
{
    char link[PATH_MAX];
    bool is_renamed = strcmp(base_name(path), base_name(index_source_path(index, found->id)));
    if (state_of(found->status) != READY || (is_renamed && !link_as(index, found->id, base_name(path), link)) ||
        !index_pin(index, found->id, copy))
        return false;
    if (is_renamed) strcpy(copy, link);
    return is_same_copy(index_entry(index, found->id)->status, found->status);
}
