#include "process.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "hidden_store.h"
#include "output_folder.h"
#include "recording.h"
#include "sanitizers.h"

#define SHARED_MEMORY "/dev/shm/"

/* Whether this user's folder in memory holds the index of that job folder. */
static bool serves(int memory, const char *name, const char *folder)
{
    char link[NAME_MAX + sizeof "/first-tier"], target[PATH_MAX];
    struct stat status;
    if (strncmp(name, "stager-", 7) || !stat_path(memory, name, &status, AT_SYMLINK_NOFOLLOW) ||
        !S_ISDIR(status.st_mode) || status.st_uid != geteuid())
        return false;
    strcpy(stpcpy(link, name), "/first-tier");
    long length = KERNEL(readlinkat, memory, link, target, sizeof target);
    return length == (long)strlen(folder) && !memcmp(target, folder, length);
}

/* The link to the index has gone with a failed disk, but this program may have inherited a copy on that disk. */
static OWN_FRAME int attach_in_memory(const char *folder)
{
    _Alignas(struct dirent64) char listing[512];
    char path[sizeof SHARED_MEMORY + NAME_MAX] = "";
    int memory = KERNEL(openat, AT_FDCWD, SHARED_MEMORY, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (long size; !*path && (size = KERNEL(getdents64, memory, listing, sizeof listing)) > 0;)
        for (char *at = listing; at < listing + size; at += ((struct dirent64 *)at)->d_reclen) {
            const char *name = ((struct dirent64 *)at)->d_name;
            if (serves(memory, name, folder)) strcpy(stpcpy(path, SHARED_MEMORY), name);
        }
    KERNEL(close, memory);
    return *path ? index_attach(&job, path) : ENOENT;
}

static bool attach(const char *folder)
{
    int error = index_attach(&job, folder);
    return !(is_disk_error(error) ? attach_in_memory(folder) : error);
}

unsigned set_up_process(void)
{
    static atomic_flag begun;
    if (!environ || (sanitizer_objects() && !found_every_next) || atomic_flag_test_and_set(&begun)) return 0;
    int errno_before = errno;
    unsigned roles = SET_UP;
    memory_owner = getpid();
    const char *folder = secure_getenv("STAGER_JOB");
    if (folder && *folder && attach(folder)) {
        atomic_fetch_add(&job.head->processes, 1);
        note_store(folder);
        roles |= STAGED;
    }
    if (!sanitizer_objects()) {
        roles |= set_up_recorder(roles & STAGED ? folder : NULL) | set_up_outputs();
    } else if (roles & STAGED) {
        index_note_unserved(&job, program_invocation_name, UNSERVED_SANITIZED);
        roles = SET_UP;
    }
    atomic_store_explicit(&process_roles, roles, memory_order_release);
    errno = errno_before;
    return roles;
}
