/* Root's part in a batch or srun step. */
#include "plugin.h"

#include <sys/mman.h>
#include <unistd.h>

int step_record = -1;
int step_answer = -1; /* a memfd with the step hook's output, so that the hook runs once for all tasks */
int task_input = -1, task_hook = -1;

void prepare_step(spank_t spank)
{
    step_record = open_job_record(spank);
    if (step_record < 0 && option_given && prolog_was_skipped(spank)) {
        if (write_job_record(spank))
            prepare_late_agent(spank);
        step_record = open_job_record(spank);
    }
    if (step_record < 0)
        return;
    step_answer = memfd_create("stager", MFD_CLOEXEC);
    find_job_cgroup();
}

/* In a task's process, before any plugin's task_init. In that call pyxis enters a container, which lacks our Python. */
void prepare_task(spank_t spank)
{
    if (step_record < 0)
        return;
    task_input = memfd_create("stager", MFD_CLOEXEC);
    task_hook = hold_hook(spank, (struct hook){"step", task_input, step_answer, -1, STEP_HOOK_SECONDS});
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
    if (++ended != tasks)
        return;
    pid_t child = fork();
    if (child == 0) {
        int channel = hold_hook(spank, (struct hook){event, step_record, -1, -1, LEAVE_HOOK_SECONDS});
        join_cgroup(spank); /* the job's output may lie on the file system that hangs */
        become_user(spank);
        relay_hook(channel, LEAVE_HOOK_SECONDS);
        _exit(0);
    }
    await_child(child, LEAVE_HOOK_SECONDS);
}
