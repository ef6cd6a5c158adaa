/* Root's part in a batch or srun step. */
#include "plugin.h"

#include <sys/mman.h>
#include <unistd.h>

int step_ticket = -1;
int step_answer = -1; /* the step's tasks share one run of the hook through this */

void prepare_step(spank_t spank)
{
    step_ticket = open_ticket(spank);
    if (step_ticket >= 0)
        step_answer = memfd_create("stager", MFD_CLOEXEC);
}

/* After the last task, the user hears what happened meanwhile. slurmstepd's standard error is the job's by now. */
void end_task(spank_t spank)
{
    static uint32_t ended;
    uint32_t tasks = 0, step = 0;
    if (step_ticket < 0)
        return;
    spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &tasks);
    spank_get_item(spank, S_JOB_STEPID, &step);
    const char *event = step == SLURM_BATCH_SCRIPT ? "leave-script" : "leave-step";
    if (++ended == tasks)
        run_hook_as_user(spank, (struct hook){event, step_ticket, -1, STDERR_FILENO, 5}, 5);
}
