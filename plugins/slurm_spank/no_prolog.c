/* Jobs for which Slurm calls no SPANK prolog. Their first step on each node writes the job record.
 *
 * With PrologFlags=RunInJob, slurmstepd runs the prolog and the epilog, but only slurmd knows that a plugin has them.
 * And slurmd runs no prolog for a job id that it remembers, as when a requeued job is released early.
 */
#include "plugin.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

static int unfinished_record = -1, record_finished = -1;

static bool in_batch_step(spank_t spank)
{
    uint32_t step;
    return spank_get_item(spank, S_JOB_STEPID, &step) == ESPANK_SUCCESS && step == SLURM_BATCH_SCRIPT;
}

static const slurm_conf_t *configuration(void)
{
    return dlsym(RTLD_DEFAULT, "slurm_conf");
}

bool site_has_extern_step(void)
{
    return !configuration() || configuration()->prolog_flags & PROLOG_FLAG_CONTAIN;
}

bool site_runs_in_job(void)
{
#ifdef PROLOG_FLAG_RUN_IN_JOB
    return configuration() && configuration()->prolog_flags & PROLOG_FLAG_RUN_IN_JOB;
#else
    return false;
#endif
}

/* Also makes sure that something will clean up: the epilog, or in its place the extern step. */
bool prolog_was_skipped(spank_t spank)
{
    char restarts[16];
    find_job_cgroup();
    if (site_runs_in_job())
        return extern_step_runs();
    /* A script's options are sbatch's, which a prolog would have seen. */
    return site_has_extern_step() &&
           (in_batch_step(spank) || !spank_getenv(spank, "SLURM_RESTART_COUNT", restarts, sizeof restarts));
}

/* In a child, because slurmstepd's X11 clean-up runs beside this call, and lends the whole process the user's ids. */
void end_job_without_epilog(spank_t spank)
{
    if (access(state_path(spank, ""), F_OK))
        return;
    pid_t child = fork();
    if (child == 0) {
        if (seteuid(0) == 0)
            end_job(spank);
        _exit(0);
    }
    await_child(child, 15);
}

/* A prolog's variables, as far as a step has them. Its user can change those of the step. */
void write_step_variables(spank_t spank, int record)
{
    static const char *const names[][2] = {
        {"SLURM_JOB_ACCOUNT", "SLURM_JOB_ACCOUNT"},
        {"SLURM_JOB_NUM_NODES", "SLURM_JOB_NUM_NODES"},
        {"SLURM_JOB_PARTITION", "SLURM_JOB_PARTITION"},
        {"SLURM_JOB_RESTART_COUNT", "SLURM_RESTART_COUNT"},
        {"SLURM_JOB_USER", "SLURM_JOB_USER"},
        {"SPANK_STAGER_SUBMIT_FOLDER", "SLURM_SPANK_STAGER_SUBMIT_FOLDER"},
        {"SPANK_STAGER_SUBMIT_TIME", "SLURM_SPANK_STAGER_SUBMIT_TIME"},
    };
    char value[PATH_MAX];
    uint32_t job = 0;
    uid_t uid = 0;
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (spank_getenv(spank, names[i][1], value, sizeof value) == ESPANK_SUCCESS)
            dprintf(record, "%s=%s%c", names[i][0], value, 0);
    spank_get_item(spank, S_JOB_ID, &job);
    spank_get_item(spank, S_JOB_UID, &uid);
    dprintf(record, "SLURM_JOB_ID=%u%cSLURM_JOBID=%u%cSLURM_JOB_UID=%u%c", job, 0, job, 0, uid, 0);
    if (getenv("SLURMD_NODENAME"))
        dprintf(record, "SLURMD_NODENAME=%s%c", getenv("SLURMD_NODENAME"), 0);
    if (configuration() && configuration()->cluster_name)
        dprintf(record, "SLURM_CLUSTER_NAME=%s%c", configuration()->cluster_name, 0);
}

/* Slurm gives a script its restart count and user name only after root's last call, so the script's task adds them. */
void leave_record_unfinished(spank_t spank)
{
    if (!in_batch_step(spank))
        return;
    unfinished_record = open(state_path(spank, ""), O_WRONLY | O_APPEND | O_CLOEXEC);
    record_finished = eventfd(0, EFD_CLOEXEC);
}

/* Called as the user, before the script starts. */
void finish_record(spank_t spank)
{
    if (unfinished_record < 0)
        return;
    write_step_variables(spank, unfinished_record);
    close(unfinished_record);
    eventfd_write(record_finished, 1);
}

void await_record(void)
{
    if (unfinished_record >= 0)
        poll(&(struct pollfd){.fd = record_finished, .events = POLLIN}, 1, STEP_HOOK_SECONDS * 1000);
}
