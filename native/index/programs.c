/* Programs of the job that the preload library cannot serve, noted for the summary as they are started. */
#include <elf.h>

#include "table.h"

#define READ_HEADERS 16

void index_note_unserved(struct index *index, const char *path, enum unserved_kind kind)
{
    const char *name = base_name(path);
    size_t length = strnlen(name, sizeof index->head->unserved->name - 1);
    uint32_t key = hash_text(name, length) | 1;
    for (struct unserved *slot = index->head->unserved; slot < index->head->unserved + MAX_UNSERVED; slot++) {
        uint32_t found = 0;
        if (atomic_compare_exchange_strong(&slot->key, &found, key)) {
            memcpy(slot->name, name, length);
            slot->kind = kind;
        }
        if (!found || found == key) return;
    }
}

static enum unserved_kind kind_of_contents(int fd)
{
    Elf64_Ehdr file;
    Elf64_Phdr parts[READ_HEADERS];
    if (KERNEL(pread64, fd, &file, sizeof file, 0L) != sizeof file || memcmp(file.e_ident, ELFMAG, SELFMAG))
        return UNSERVED_NONE;
    if (file.e_ident[EI_CLASS] != ELFCLASS64) return UNSERVED_NARROW;
    /* The header that names the dynamic loader comes before those of the segments, so among the first. */
    long count = KERNEL(pread64, fd, parts, sizeof parts, file.e_phoff) / (long)sizeof *parts;
    for (long n = 0; n < count && n < file.e_phnum; n++)
        if (parts[n].p_type == PT_INTERP) return UNSERVED_NONE;
    return UNSERVED_STATIC;
}

/* False if the path names no program. */
static bool inspect_program(struct index *index, const char *path, bool is_preloaded)
{
    struct stat status;
    if (!stat_path(AT_FDCWD, path, &status, 0) || !S_ISREG(status.st_mode) || !(status.st_mode & 0111)) return false;
    if ((status.st_mode & S_ISUID && status.st_uid != getuid()) || (status.st_mode & S_ISGID && status.st_gid != getgid())) {
        index_note_unserved(index, path, UNSERVED_SET_ID);
        return true;
    }
    int fd = KERNEL(openat, AT_FDCWD, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) return true;
    enum unserved_kind kind = kind_of_contents(fd);
    KERNEL(close, fd);
    bool is_loader = !strncmp(base_name(path), "ld-", 3); /* which preloads for the program that it is given */
    if (kind && !is_loader) index_note_unserved(index, path, kind);
    else if (!is_preloaded) index_note_unserved(index, path, UNSERVED_UNLOADED);
    return true;
}

void index_note_program(struct index *index, const char *name, const char *folders_or_null, bool is_preloaded)
{
    if (!folders_or_null || strchr(name, '/')) {
        inspect_program(index, name, is_preloaded);
        return;
    }
    for (const char *folder = folders_or_null;; folder++) {
        size_t length = strcspn(folder, ":");
        if (length + strlen(name) >= PATH_MAX) return;
        char path[length + strlen(name) + 2];
        strcpy(stpcpy(mempcpy(path, folder, length), length ? "/" : ""), name);
        if (inspect_program(index, path, is_preloaded) || !*(folder += length)) return;
    }
}
