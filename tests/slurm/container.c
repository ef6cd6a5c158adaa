/* A SPANK plugin that, like pyxis, enters a container in task_init. The container lacks the folder that $HIDE names. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <slurm/spank.h>

SPANK_PLUGIN(container, 1)

int slurm_spank_task_init(spank_t spank, int count, char **arguments)
{
    char hidden[4096];
    int uid = getuid(), gid = getgid();
    if (spank_getenv(spank, "HIDE", hidden, sizeof hidden))
        return 0;
    prctl(PR_SET_DUMPABLE, 1);
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS))
        return -1;
    dprintf(open("/proc/self/setgroups", O_WRONLY | O_CLOEXEC), "deny");
    dprintf(open("/proc/self/uid_map", O_WRONLY | O_CLOEXEC), "%d %d 1", uid, uid);
    dprintf(open("/proc/self/gid_map", O_WRONLY | O_CLOEXEC), "%d %d 1", gid, gid);
    return mount("none", hidden, "tmpfs", 0, NULL);
}
