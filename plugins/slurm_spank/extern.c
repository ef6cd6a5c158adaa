/* The extern step lasts as long as the job does on a node, so the agent starts here. */
#include "plugin.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

static int record = -1;

/* Only slurmstepd holds the writing end. The agent exits when it closes, even if slurmstepd was killed. */
static int lifeline[2];

/* With SlurmdParameters=contain_spank, a pipe made in task_post_fork closes at once, so it is made earlier, here. */
void prepare_agent(spank_t spank)
{
    record = open_job_record(spank);
    if (record >= 0 && pipe2(lifeline, O_CLOEXEC)) {
        close(record);
        record = -1;
    }
}

/* Puts this process under the job's limits and accounting, as pam_slurm_adopt does. The calls have no public header. */
static bool join_extern_step(spank_t spank)
{
    int (*connect)(const char *, const char *, slurm_step_id_t *, uint16_t *) = dlsym(RTLD_DEFAULT, "stepd_connect");
    int (*add)(int, uint16_t, pid_t) = dlsym(RTLD_DEFAULT, "stepd_add_extern_pid");
    slurm_step_id_t step = {.step_id = SLURM_EXTERN_CONT, .step_het_comp = NO_VAL};
    uint16_t version;
    if (!connect || !add || spank_get_item(spank, S_JOB_ID, &step.job_id) != ESPANK_SUCCESS)
        return false;
    int stepd = connect(NULL, NULL, &step, &version);
    return stepd >= 0 && add(stepd, version, getpid()) == SLURM_SUCCESS;
}

void start_agent(spank_t spank)
{
    if (record < 0)
        return;
    pid_t child = fork();
    if (child == 0) {
        if (fork() != 0) /* slurmstepd would not reap the agent; init does */
            _exit(0);
        /* Nothing runs outside the job's limits: without adoption, the job's steps start the agent themselves. */
        const char *event = join_extern_step(spank) ? "agent" : "unadopted";
        become_user(spank);
        exec_hook((struct hook){event, record, -1, lifeline[0], 0});
    }
    if (child > 0)
        waitpid(child, NULL, 0);
    close(record);
    record = -1;
}
