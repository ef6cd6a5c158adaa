#include "output_folder.h"

#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>

#include "process.h"

#define POLL_MS 10
#define HANDOVER_POLLS 300 /* in which another of the node's ranks takes the drain over */

struct output_folder outputs;

char *joined(char path[PATH_MAX], const char *folder, const char *middle, const char *name)
{
    strcpy(stpcpy(stpcpy(path, folder), middle), name);
    return path;
}

unsigned set_up_outputs(void)
{
    char path[PATH_MAX];
    struct stat status;
    const char *folder = secure_getenv("STAGER_OUTPUT_FOLDER");
    if (!folder || !*folder || strlen(folder) >= FOLDER_MAX) return 0;
    int fd = KERNEL(openat, AT_FDCWD, joined(path, folder, "/", "writers"), O_RDWR | O_CLOEXEC);
    if (fd < 0) return 0;
    bool is_whole = stat_descriptor(fd, &status) && status.st_size == sizeof *outputs.writers;
    long address = is_whole ? KERNEL(mmap, NULL, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0L) : -1;
    KERNEL(close, fd);
    if (address < 0) return 0;
    outputs.writers = (struct writer_table *)address;
    outputs.device = status.st_dev;
    strcpy(outputs.path, folder);
    KERNEL(readlinkat, AT_FDCWD, joined(path, folder, "/", "node"), outputs.node, sizeof outputs.node - 1);
    if (KERNEL(readlinkat, AT_FDCWD, joined(path, folder, "/", "tree"), outputs.tree, FOLDER_MAX - 1L) < 0)
        strcpy(outputs.tree, folder);
    if (KERNEL(readlinkat, AT_FDCWD, joined(path, outputs.tree, "/", "files"), outputs.files, PATH_MAX - 1L) < 0)
        strcpy(outputs.files, path);
    return HAS_OUTPUTS;
}

static bool is_locked(const char *path)
{
    int fd = KERNEL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    bool locked = fd == -EMFILE || KERNEL(flock, fd, LOCK_SH | LOCK_NB) == -EWOULDBLOCK;
    KERNEL(close, fd);
    return locked;
}

OWN_FRAME void await_drain(void)
{
    char path[PATH_MAX], name[24];
    *append_number(name, clock_ns(CLOCK_MONOTONIC)) = 0;
    KERNEL(mknodat, AT_FDCWD, joined(path, outputs.path, "/requests/", name), S_IFREG | 0600, 0);
    for (int alone = 0; alone < HANDOVER_POLLS; sleep_ms(POLL_MS)) {
        if (KERNEL(faccessat, AT_FDCWD, joined(path, outputs.path, "/requests/", name), F_OK)) return;
        alone = is_locked(joined(path, outputs.path, "/", "drain")) ? 0 : alone + 1;
    }
}
