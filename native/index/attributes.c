/* A file's attributes, from statx. */
#include <sys/sysmacros.h>

#include "table.h"

static int64_t nanoseconds(struct statx_timestamp time) { return (int64_t)(time.tv_sec * 1000000000ull + time.tv_nsec); }

int read_attributes(int folder_fd, const char *path, int flags, struct attributes *attributes)
{
    /* Reading outdates the access time, and asking for it would then cost a network file system a request. */
    struct statx found;
    long result = KERNEL(statx, folder_fd, path, flags, (STATX_BASIC_STATS & ~STATX_ATIME) | STATX_BTIME, &found);
    if (result) return result;
    *attributes = (struct attributes){
        .device = makedev(found.stx_dev_major, found.stx_dev_minor),
        .inode = found.stx_ino,
        .size = found.stx_size,
        .blocks = found.stx_blocks,
        .atime_ns = nanoseconds(found.stx_atime),
        .mtime_ns = nanoseconds(found.stx_mtime),
        .ctime_ns = nanoseconds(found.stx_ctime),
        .btime_ns = found.stx_mask & STATX_BTIME ? nanoseconds(found.stx_btime) : 0,
        .mode = found.stx_mode,
        .uid = found.stx_uid,
        .gid = found.stx_gid,
        .links = found.stx_nlink,
        .block_size = found.stx_blksize,
    };
    return 0;
}
