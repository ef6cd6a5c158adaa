#include "locks.h"

#include <sys/file.h>
#include <sys/mman.h>

#include "copies.h"
#include "rewrites.h"

/* Nobody writes what is declared unchanging, so a shared lock on it keeps nobody out. */
static bool is_unchanging(uint32_t id)
{
    const struct entry *entry = id == NO_ENTRY ? NULL : index_entry(&job, id);
    return entry && entry->check == CHECK_NEVER && !(entry->status & WRITTEN);
}

void share_lock(int fd)
{
    struct descriptor *known = known_descriptor(fd);
    if (known && known->lock) leave_copy(fd);
}

/* A lock shows each write that was closed before it, through the file's other descriptors and mappings too. */
static int after_lock(uint32_t id, int result)
{
    if (id != NO_ENTRY && !result) index_check_open_copy(&job, id);
    follow_rewrites();
    return result;
}

/* The copy goes on serving reads. A mapping keeps the locked source open once its descriptor is closed.
 * Returns flock's result, or 1 if the source must take the copy's place. */
static int lock_beside_copy(int (*next)(int, int), int fd, uint32_t id, int operation)
{
    struct descriptor *known = descriptor_to_note(fd);
    for (int other = 0; other < descriptor_limit; other++)
        if (other != fd && entry_of(other) == id && !known_descriptor(other)->is_own) return 1; /* perhaps a duplicate */
    int source = known && known->is_own ? open_source_of(fd, id, O_RDONLY) : -1;
    if (source < 0) return 1;
    long mapping = KERNEL(mmap, NULL, 1L, PROT_NONE, MAP_PRIVATE, source, 0L);
    int result = mapping < 0 ? 1 : next(source, operation);
    KERNEL(close, source);
    if (mapping >= 0) unmap_memory(result ? (void *)mapping : atomic_exchange(&known->lock, (void *)mapping), 1);
    if (result) return result;
    if (entry_of(fd) != id) { /* another thread moved it to the source while this one waited */
        result = next(fd, operation);
        drop_lock(known);
        return result;
    }
    after_lock(id, 0);
    if (index_entry(&job, id)->status & WRITTEN) leave_copy(fd);
    return 0;
}

WRAP(int, flock, (int fd, int operation))
{
    follow_rewrites();
    uint32_t id = copy_on(fd);
    int kind = operation & ~LOCK_NB;
    struct descriptor *known = known_descriptor(fd);
    if (id != NO_ENTRY && kind == LOCK_UN && known && !memory_is_borrowed()) drop_lock(known);
    if (id == NO_ENTRY || kind == LOCK_UN || (kind == LOCK_SH && is_unchanging(id))) return NEXT(flock)(fd, operation);
    int result = kind == LOCK_SH ? lock_beside_copy(NEXT(flock), fd, id, operation) : 1;
    if (result != 1) return result;
    leave_copy(fd);
    return after_lock(id, NEXT(flock)(fd, operation));
}

/* Closing any descriptor on a file drops the process's record locks on it. So before the first is taken, the process
 * leaves the file's copy for good, and this library never again has to open and close the source. */
static void leave_for_record_lock(int fd, uint32_t id)
{
    struct descriptor *known = known_descriptor(fd);
    struct stat source;
    if (known && known->record_locked) return;
    if (id != NO_ENTRY) leave_copy(fd);
    if (!stat_descriptor(fd, &source) || !S_ISREG(source.st_mode)) return;
    index_file_is_locked(&job, source.st_dev, source.st_ino);
    if (index_was_copied(&job, source.st_dev, source.st_ino)) leave_copies_of(&source, true);
    follow_rewrites();
    if ((known = descriptor_to_note(fd))) known->record_locked = true;
}

int control_lock(int (*next)(int, int, ...), int fd, int command, void *argument)
{
    bool of_process = command == F_SETLK || command == F_SETLKW, asks = command == F_GETLK || command == F_OFD_GETLK;
    bool is_lease = command == F_SETLEASE || command == F_GETLEASE;
    bool locks = of_process || asks || is_lease || command == F_OFD_SETLK || command == F_OFD_SETLKW;
    if (!locks || (!is_lease && !argument) || !process_is(STAGED)) return next(fd, command, argument);

    struct flock *lock = argument;
    uint32_t id = copy_on(fd);
    if (!is_lease && (asks || lock->l_type != F_WRLCK) && is_unchanging(id)) {
        struct flock asked = *lock;
        int result = next(fd, command, lock);
        if (asks && !result && lock->l_type != F_UNLCK && lock->l_start >= FIRST_HOLD_BYTE) {
            *lock = asked;
            lock->l_type = F_UNLCK;
        }
        return result;
    }
    if (of_process) leave_for_record_lock(fd, id);
    else if (id != NO_ENTRY) leave_copy(fd);
    return after_lock(id, next(fd, command, argument));
}

#define LOCKF(name)                                                     \
    WRAP(int, name, (int fd, int command, off_t length))                \
    {                                                                   \
        if (process_is(STAGED)) leave_for_record_lock(fd, copy_on(fd)); \
        return NEXT(name)(fd, command, length);                         \
    }

LOCKF(lockf)
LOCKF(lockf64)
