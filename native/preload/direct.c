#include "direct.h"

#define PAGE 4096
#define ANY_READ (1 << 16 | 1)

/* The alignments that a read's buffer and length need, or 0. Few file systems tell them, so reads are tried. One that
 * is refused reaches no server. */
static uint32_t try_alignments(int fd)
{
    char *buffer = map_memory(2 * PAGE);
    if (!buffer) return 0;
    long length = 1, shift = 1, result;
    while ((result = KERNEL(pread64, fd, buffer, length, 0L)) == -EINVAL && length < PAGE) length *= 2;
    while (result > 0 && KERNEL(pread64, fd, buffer + shift, length, 0L) == -EINVAL && shift < PAGE) shift *= 2;
    unmap_memory(buffer, 2 * PAGE);
    return result > 0 ? shift << 16 | length : 0;
}

static uint32_t alignments(int fd, uint64_t device)
{
    static _Atomic uint64_t devices[61];
    _Atomic uint64_t *slot = &devices[device % COUNT(devices)];
    uint64_t known = *slot;
    if (known >> 32 != device || !(uint32_t)known) *slot = known = device << 32 | try_alignments(fd);
    return known;
}

enum directness match_directness(int source, int copy, const struct entry *entry)
{
    uint32_t needed = entry->source.size ? alignments(source, entry->source.device) : ANY_READ;
    if (needed == ANY_READ) return BUFFERED; /* as on NFS and FUSE; a local disk would refuse some of these reads */
    long flags = KERNEL(fcntl, source, F_GETFL);
    bool is_direct = needed && !KERNEL(fcntl, copy, F_SETFL, flags);
    return is_direct && alignments(copy, job.head->tiers[entry->tier % MAX_TIERS].device) == needed ? DIRECT : UNLIKE_SOURCE;
}

int control_flags(int (*next)(int, int, ...), int fd, int command, long flags)
{
    struct descriptor *known = known_descriptor(fd);
    int result = next(fd, command, flags & ~O_DIRECT);
    if (result >= 0 && command == F_SETFL) known->seems_direct = flags & O_DIRECT;
    return result >= 0 && command == F_GETFL ? result | O_DIRECT : result;
}
