/* Root's part in a batch or srun step. */
#include "plugin.h"

#include <sys/mman.h>
#include <unistd.h>

int step_record = -1;
int step_answer = -1; /* a memfd with the step hook's output, so that the hook runs once for all tasks */

void prepare_step(spank_t spank)
{
    step_record = open_job_record(spank);
    if (step_record >= 0)
        step_answer = memfd_create("stager", MFD_CLOEXEC);
}

/* After the last task, a hook prints warnings and the summary. slurmstepd's standard error is the job's by now. */
void end_task(spank_t spank)
{
    static uint32_t ended;
    uint32_t tasks = 0, step = 0;
    if (step_record < 0)
        return;
    spank_get_item(spank, S_JOB_LOCAL_TASK_COUNT, &tasks);
    spank_get_item(spank, S_JOB_STEPID, &step);
    const char *event = step == SLURM_BATCH_SCRIPT ? "leave-script" : "leave-step";
    if (++ended == tasks)
        run_hook_as_user(spank, (struct hook){event, step_record, -1, STDERR_FILENO, 5}, 5);
}
