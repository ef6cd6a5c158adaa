/* What a source's file system promises, by its type. */
#include <linux/magic.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "table.h"

#define KNOWN_DEVICES 64

static unsigned traits_of_type(uint32_t type)
{
    switch (type) {
    case EXT4_SUPER_MAGIC:
    case BTRFS_SUPER_MAGIC:
    case F2FS_SUPER_MAGIC:
    case TMPFS_MAGIC:
    case RAMFS_MAGIC:
    case SQUASHFS_MAGIC:
    case DEVPTS_SUPER_MAGIC:
    case PIPEFS_MAGIC:
    case SOCKFS_MAGIC:
    case 0x58465342: /* XFS */
    case 0x2fc12fc1: /* ZFS */
    case 0x794c7630: /* overlay */
        return FS_LOCAL | FS_COHERENT;
    case 0x0bd00bd0: /* Lustre */
    case 0x47504653: /* GPFS */
    case 0x00c36400: /* CephFS */
    case 0x19830326: /* BeeGFS */
        return FS_COHERENT;
    case 0x65735546:
        return FS_FUSE;
    default:
        return is_kernel_type(type) ? FS_LOCAL : 0;
    }
}

/* Asking can be a round trip to a server, so each device's answer is kept, in the low byte. */
INDEX_API unsigned file_system_traits(const char *path, uint64_t device)
{
    static _Atomic uint64_t devices[KNOWN_DEVICES];
    _Atomic uint64_t *slot = &devices[mix(device) % KNOWN_DEVICES];
    uint64_t known = *slot;
    if (known && known >> 8 == device) return known & 0xff;
    struct statfs system;
    if (KERNEL(statfs, path, &system)) return 0;
    unsigned traits = FS_KNOWN | traits_of_type(system.f_type) | (system.f_flags & (ST_NOATIME | ST_RDONLY) ? FS_NO_ATIME : 0);
    *slot = device << 8 | traits;
    return traits;
}

unsigned file_system_of(struct index *index, const char *path, uint64_t device)
{
    unsigned traits = file_system_traits(path, device);
    for (unsigned n = 0; n < MAX_COHERENT_MOUNTS && index->head->coherent_devices[n]; n++)
        if (index->head->coherent_devices[n] == device) traits |= FS_COHERENT;
    return traits;
}

/* ext4 and XFS give a removed file's number to the next file. Where there is no birth time, as on NFS, the file
 * handle holds a generation number. FUSE's handles do not last. */
uint64_t birth_of(int folder_fd, const char *path, const struct attributes *file, unsigned file_system)
{
    if (file->btime_ns || file_system & FS_FUSE) return file->btime_ns;
    struct {
        unsigned size;
        int type;
        char bytes[MAX_HANDLE_SZ];
    } handle = {.size = MAX_HANDLE_SZ};
    int mount, flags = *path ? AT_SYMLINK_FOLLOW : AT_EMPTY_PATH;
    return KERNEL(name_to_handle_at, folder_fd, path, &handle, &mount, flags) ? 0 : hash_text(handle.bytes, handle.size);
}

void keep_from_purge(struct index *index, uint32_t id, const struct attributes *now)
{
    struct entry *entry = index_entry(index, id);
    if (entry->file_system & FS_NO_ATIME || entry->read_day == today() ||
        now->atime_ns > clock_ns(CLOCK_REALTIME_COARSE) - 86400 * SECOND)
        return;
    entry->read_day = today();
    if (!begin_source_use(entry)) return;
    int fd = KERNEL(openat, AT_FDCWD, index_source_path(index, id), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd >= 0) {
        char byte;
        KERNEL(fadvise64, fd, 0L, 0L, POSIX_FADV_RANDOM); /* no read-ahead */
        KERNEL(read, fd, &byte, 1);
        KERNEL(close, fd);
    }
    end_source_use(entry);
}
