/* Mapping an index, and refusing one whose numbers would lead outside the file. */
#include <sys/mman.h>

#include "table.h"

static void *map_shared(int fd, size_t size)
{
    long address = KERNEL(mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0L);
    return address < 0 ? NULL : (void *)address;
}

static bool head_is_sound(const struct head *head, uint64_t size_on_disk)
{
    if (memcmp(head->magic, INDEX_MAGIC, 8) || head->version != INDEX_VERSION) return false;
    if (!head->tier_count || head->tier_count > MAX_TIERS) return false;
    for (unsigned tier = 0; tier < MAX_TIERS; tier++)
        if (head->tiers[tier].folder[sizeof head->tiers->folder - 1]) return false;
    return head->changed_words && head->changed_words < UINT32_MAX && head_size(head->changed_words) <= size_on_disk;
}

int index_attach(struct index *index, const char *folder)
{
    if (strlen(folder) + sizeof "/index" > sizeof index->file) return ENAMETOOLONG;
    strcpy(stpcpy(index->file, folder), "/index");
    int fd = KERNEL(openat, AT_FDCWD, index->file, O_RDWR | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (fd < 0) return -fd;

    /* The name may be a link into /dev/shm, where anyone can take the place of a folder that was deleted. */
    struct stat name, file;
    bool is_own = stat_path(AT_FDCWD, index->file, &name, AT_SYMLINK_NOFOLLOW) && stat_descriptor(fd, &file) &&
                  name.st_uid == file.st_uid;
    long size = is_own ? file.st_size : 0;
    struct head *fixed = size >= (long)sizeof *fixed ? map_shared(fd, sizeof *fixed) : NULL;
    if (fixed && head_is_sound(fixed, size)) {
        index->head_size = head_size(fixed->changed_words);
        index->identity = hash_file(file.st_dev, file.st_ino);
        index->head = map_shared(fd, index->head_size);
    }
    if (fixed) KERNEL(munmap, fixed, sizeof *fixed);
    KERNEL(close, fd);
    return index->head ? 0 : EPROTO;
}

void index_detach(struct index *index)
{
    struct head *whole = atomic_exchange(&index->whole, NULL);
    if (whole) KERNEL(munmap, whole, whole->size);
    if (index->head) KERNEL(munmap, index->head, index->head_size);
    index->head = NULL;
}

static bool table_is_sound(struct head *whole, uint64_t size)
{
    if (whole->entry_capacity >= NO_ENTRY || whole->entry_count > whole->entry_capacity) return false;
    if (whole->alias_count > MAX_ALIASES) return false;
    if (!whole->names_size || whole->names_size > size || file_size(whole) != size) return false;
    for (unsigned n = 0; n < whole->alias_count; n++)
        if (whole->aliases[n].resolved >= whole->names_size || whole->aliases[n].planned >= whole->names_size)
            return false;
    return !((char *)whole)[size - 1];
}

bool index_has_table(struct index *index)
{
    if (index->whole) return true;
    uint64_t size = index->head ? index->head->size : 0;
    if (size < sizeof(struct head)) return false;

    /* Growing the first mapping needs neither a free descriptor nor the file's name, which may be gone. */
    long address = KERNEL(mremap, index->head, 0L, size, MREMAP_MAYMOVE, NULL);
    if (address < 0) return false;
    struct head *whole = (struct head *)address, *none = NULL;
    struct attributes file;
    bool cut_short = !read_attributes(AT_FDCWD, index->file, 0, &file) && (uint64_t)file.size < size;
    if (cut_short || !table_is_sound(whole, size) || !atomic_compare_exchange_strong(&index->whole, &none, whole))
        KERNEL(munmap, whole, size);
    return index->whole;
}

bool index_is_complete(struct index *index) { return index_has_table(index) && index->head->is_complete; }

struct entry *index_entry(struct index *index, uint32_t id) { return table_in(index->whole).entries + id; }

const char *index_source_path(struct index *index, uint32_t id)
{
    struct head *whole = index->whole;
    uint64_t offset = index_entry(index, id)->path;
    return offset < whole->names_size ? table_in(whole).names + offset : "";
}
