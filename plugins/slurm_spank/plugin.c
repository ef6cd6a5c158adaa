/* Slurm's entry points. Each returns success whatever happens, because an error here can drain a node. */
#include "plugin.h"

#include <string.h>

SPANK_PLUGIN(stager, 1)

struct site site = {.python = "", .config = "", .commands = "/usr/bin"};

static void read_arguments(int count, char **arguments)
{
    for (int i = 0; i < count; i++) {
        if (!strncmp(arguments[i], "python=", 7))
            site.python = arguments[i] + 7;
        else if (!strncmp(arguments[i], "config=", 7))
            site.config = arguments[i] + 7;
        else if (!strncmp(arguments[i], "commands=", 9))
            site.commands = arguments[i] + 9;
    }
}

static bool in_extern_step(spank_t spank)
{
    uint32_t step;
    return spank_get_item(spank, S_JOB_STEPID, &step) == ESPANK_SUCCESS && step == SLURM_EXTERN_CONT;
}

int slurm_spank_init(spank_t spank, int count, char **arguments)
{
    read_arguments(count, arguments);
    forget_parent_job();
    register_options(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_init_post_opt(spank_t spank, int count, char **arguments)
{
    if (!spank_remote(spank))
        describe_submission(spank);
    else if (in_extern_step(spank))
        prepare_agent(spank);
    else
        prepare_step(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_job_prolog(spank_t spank, int count, char **arguments)
{
    begin_job(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_task_post_fork(spank_t spank, int count, char **arguments)
{
    start_agent(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_task_init_privileged(spank_t spank, int count, char **arguments)
{
    prepare_task(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_task_init(spank_t spank, int count, char **arguments)
{
    if (in_extern_step(spank))
        return ESPANK_SUCCESS;
    start_task(spank);
    stage_outputs(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_task_exit(spank_t spank, int count, char **arguments)
{
    end_task(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_exit(spank_t spank, int count, char **arguments)
{
    if (spank_remote(spank) && in_extern_step(spank) && site_runs_in_job())
        end_job_without_epilog(spank);
    return ESPANK_SUCCESS;
}

int slurm_spank_job_epilog(spank_t spank, int count, char **arguments)
{
    read_arguments(count, arguments); /* slurm_spank_init is not called before an epilog */
    end_job(spank);
    return ESPANK_SUCCESS;
}
