/* stager's processes get a cgroup of their own inside the job's, beside those of the steps.
 *
 * The job's limits hold there, but no step waits for it to empty. Slurm drains a node if a step's process survives
 * SIGKILL, as one does that hangs in Lustre or FUSE, and by then that process can no longer be moved out.
 */
#include "plugin.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MOUNT "/sys/fs/cgroup"
#define FREEZER MOUNT "/freezer"
#define OURS "/stager"

/* Under cgroup v1 the freezer tracks the job, and each of these may limit it or account for it. */
static const char *const v1_controllers[] = {"memory", "cpuset", "devices", "cpuacct", NULL};

static char job_cgroup[PATH_MAX / 2]; /* in the hierarchy that tracks the job; empty without proctrack/cgroup */

/* slurmstepd sits in freezer/.../job_ID under v1, and in JOB/step_NAME/slurm under v2, where JOB need not be an id. */
void find_job_cgroup(void)
{
    char line[PATH_MAX / 4];
    FILE *table = fopen("/proc/self/cgroup", "re");
    while (table && fgets(line, sizeof line, table)) {
        line[strcspn(line, "\n")] = 0;
        char *step = strstr(line, "/step_"), *freezer = strstr(line, ":freezer:");
        if (step)
            *step = 0;
        if (freezer && strstr(freezer, "/job_"))
            snprintf(job_cgroup, sizeof job_cgroup, FREEZER "%s", freezer + strlen(":freezer:"));
        else if (step && !strncmp(line, "0::", 3))
            snprintf(job_cgroup, sizeof job_cgroup, MOUNT "%s", line + 3);
    }
    if (table)
        fclose(table);
}

static const char *inside(const char *folder, const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s", folder, name);
    return path;
}

bool extern_step_runs(void)
{
    return *job_cgroup && access(inside(job_cgroup, "/step_extern"), F_OK) == 0;
}

static bool put(const char *path, const char *value)
{
    int file = open(path, O_WRONLY | O_CLOEXEC);
    bool done = file >= 0 && write(file, value, strlen(value)) > 0;
    close(file);
    return done;
}

/* The job's cgroup for the nth v1 controller. NULL after the last, and under v2. */
static const char *v1_job_cgroup(int n)
{
    static char path[PATH_MAX / 2 + 16];
    if (!v1_controllers[n] || strncmp(job_cgroup, FREEZER "/", strlen(FREEZER "/")))
        return NULL;
    snprintf(path, sizeof path, MOUNT "/%s%s", v1_controllers[n], job_cgroup + strlen(FREEZER));
    return path;
}

/* Called as root in a forked child. The link tells the epilog, which runs outside the job, what to remove. */
bool join_cgroup(spank_t spank)
{
    if (!*job_cgroup || (symlink(job_cgroup, state_path(spank, ".cgroup")) && errno != EEXIST))
        return false;
    umask(022);
    if (mkdir(inside(job_cgroup, OURS), 0755) == 0)
        put(inside(job_cgroup, OURS "/cpu.weight"), "10"); /* v2 only; a step has 100 */
    for (int n = 0; v1_job_cgroup(n); n++)
        put(inside(v1_job_cgroup(n), "/cgroup.procs"), "0");
    return put(inside(job_cgroup, OURS "/cgroup.procs"), "0");
}

static void kill_members(void)
{
    if (put(inside(job_cgroup, OURS "/cgroup.kill"), "1")) /* v2 from Linux 5.14; no fork outruns it */
        return;
    FILE *members = fopen(inside(job_cgroup, OURS "/cgroup.procs"), "re");
    for (int process; members && fscanf(members, "%d", &process) == 1;)
        if (process > 0)
            kill(process, SIGKILL);
    if (members)
        fclose(members);
}

/* Gives up after a second, since what hangs in a file system dies only when that answers. */
void remove_cgroup(spank_t spank)
{
    ssize_t length = readlink(state_path(spank, ".cgroup"), job_cgroup, sizeof job_cgroup - 1);
    if (length <= 0)
        return;
    job_cgroup[length] = 0;
    unlink(state_path(spank, ".cgroup"));
    for (int tries = 100; tries && rmdir(inside(job_cgroup, OURS)) && errno == EBUSY; tries--) {
        kill_members();
        usleep(10000);
    }
    rmdir(job_cgroup); /* Slurm tried while ours was in the way */
    for (int n = 0; v1_job_cgroup(n); n++)
        rmdir(v1_job_cgroup(n));
}
