/* A job can fill scratch faster than the agents give space back. Its write then evicts copies itself, or waits for
 * other jobs to. */
#include "full_disk.h"

#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <time.h>

#include "descriptors.h"
#include "output_folder.h"

#define USUAL_LINE 256
#define MOST_WAITS 50
#define WAIT ((struct timespec){.tv_nsec = 20000000})
#define REST_NS (10 * SECOND) /* after waiting in vain, or each write to a disk that is really full would wait */

static bool is_scratch(uint64_t device)
{
    for (uint32_t tier = 0; tier < job.head->tier_count && tier < MAX_TIERS; tier++)
        if (job.head->tiers[tier].device == device) return true;
    return false;
}

static bool wait_for_others(unsigned *waits)
{
    static _Atomic int64_t resting_until;
    if (clock_ns(CLOCK_MONOTONIC) < resting_until) return false;
    if (++*waits >= MOST_WAITS) resting_until = clock_ns(CLOCK_MONOTONIC) + REST_NS;
    KERNEL(nanosleep, &WAIT, NULL);
    return true;
}

static bool lacks_space(int fd, size_t size)
{
    struct statfs disk;
    return !KERNEL(fstatfs, fd, &disk) && disk.f_blocks && disk.f_bavail * disk.f_frsize < size + LARGE_WRITE;
}

static bool is_beside_outputs(int fd) { return known_descriptor(fd) && known_descriptor(fd)->output; }

static void evict_copies_for(int fd, size_t size)
{
    struct statx known; /* fstat would have NFS flush what was written before */
    if (!process_is(STAGED) || KERNEL(statx, fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &known)) return;
    uint64_t device = makedev(known.stx_dev_major, known.stx_dev_minor);
    if (!S_ISREG(known.stx_mode) || !is_scratch(device)) return;
    while (lacks_space(fd, size) && index_relieve(&job, device)) continue;
}

void expect_write(int fd, size_t size)
{
    int errno_at_first = errno;
    evict_copies_for(fd, size);
    if (is_beside_outputs(fd) && lacks_space(fd, size)) await_drain();
    errno = errno_at_first;
}

bool is_worth_expecting(size_t size)
{
    static _Atomic size_t unchecked;
    if (size >= LARGE_WRITE) return true;
    if (!process_is(HAS_OUTPUTS) || (unchecked += size ?: USUAL_LINE) < LARGE_WRITE / 4) return false;
    unchecked = 0;
    return true;
}

bool make_space(int fd, unsigned *waits)
{
    struct stat status;
    int errno_before = errno;
    bool again = process_is(STAGED) && stat_descriptor(fd, &status) && S_ISREG(status.st_mode) && is_scratch(status.st_dev) &&
                 (index_relieve(&job, status.st_dev) || wait_for_others(waits));
    errno = errno_before;
    if (again || *waits > MOST_WAITS || !is_beside_outputs(fd)) return again;
    await_drain(); /* after which the drained outputs have given up their space */
    *waits = MOST_WAITS + 1;
    return true;
}

#define ALLOCATE(name) \
    WRAP(int, name, (int fd, int mode, off_t at, off_t size)) { return WITH_SPACE(fd, NEXT(name)(fd, mode, at, size)); }

#define POSIX_ALLOCATE(name)                                                                             \
    WRAP(int, name, (int fd, off_t at, off_t size))                                                      \
    {                                                                                                    \
        int error;                                                                                       \
        for (unsigned waits = 0; (error = NEXT(name)(fd, at, size)) == ENOSPC && make_space(fd, &waits);) continue; \
        return error;                                                                                    \
    }

ALLOCATE(fallocate)
ALLOCATE(fallocate64)
POSIX_ALLOCATE(posix_fallocate)
POSIX_ALLOCATE(posix_fallocate64)
