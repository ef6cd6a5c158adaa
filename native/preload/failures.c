#include "failures.h"

#include "copies.h"
#include "rewrites.h"

bool leave_failed_copy(int fd, uint32_t id, int error)
{
    if (!is_disk_error(error)) return false;
    if (copy_on(fd) == id) {
        index_copy_failed(&job, id, error);
        leave_copy(fd);
    }
    return index_is_source(&job, id, fd); /* another thread may have moved it */
}

/* The kernel returns the bytes that came before an error, and programs take a file's short read for its end. */
bool leave_cut_copy(int fd, uint32_t id, int64_t offset, int64_t count)
{
    int64_t size = index_entry(&job, id)->source.size;
    if (count == size) return false;
    int64_t end = offset == AT_POSITION ? descriptor_offset(fd) : offset + count;
    char byte;
    if (end >= size || !leave_failed_copy(fd, id, -KERNEL(pread64, fd, &byte, 1L, end))) return false;
    return offset != AT_POSITION || KERNEL(lseek, fd, -count, SEEK_CUR) >= 0;
}

void leave_copy_if_failed(int fd)
{
    struct stat status;
    uint32_t id = entry_of(fd);
    if (id != NO_ENTRY) leave_failed_copy(fd, id, -KERNEL(fstat, fd, &status));
}
