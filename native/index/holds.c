/* Knowing whether a copy is open: each reader has a lock on one byte of it, far past its end. */
#include "table.h"

static struct flock hold_lock(struct index *index, short type)
{
    return (struct flock){.l_type = type, .l_start = FIRST_HOLD_BYTE + (uint32_t)index->head->hold_byte, .l_len = 1};
}

void note_opened(struct index *index, uint32_t id) { *opened_word(index, id) |= 1ull << id % 64; }

bool hold_copy(struct index *index, uint32_t id, int fd)
{
    struct flock lock = hold_lock(index, F_RDLCK);
    if (KERNEL(fcntl, fd, F_OFD_SETLK, &lock)) return false;
    note_opened(index, id);
    return true;
}

bool copy_is_open(struct index *index, const char *copy_path)
{
    struct flock lock = hold_lock(index, F_WRLCK);
    int fd = KERNEL(openat, AT_FDCWD, copy_path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) return fd == -EMFILE || fd == -ENFILE;
    bool is_open = !KERNEL(fcntl, fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
    KERNEL(close, fd);
    return is_open;
}
