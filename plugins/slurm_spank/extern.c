/* The extern step lasts as long as the job does on a node, so the agent starts with it. */
#include "plugin.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

static int record = -1;

/* The agent exits when this becomes readable, which it does when the extern slurmstepd ends, even by SIGKILL. */
static int lifeline = -1;

/* With SlurmdParameters=contain_spank, a pipe made in task_post_fork closes at once, so it is made earlier, here. */
void prepare_agent(spank_t spank)
{
    int ends[2];
    if ((record = open_job_record(spank)) < 0)
        return;
    find_job_cgroup();
    if (pipe2(ends, O_CLOEXEC) == 0)
        lifeline = ends[0];
}

/* Where the extern step could not, the first step starts an agent that outlives it. The job's end kills that one. */
void prepare_late_agent(spank_t spank)
{
    record = open_job_record(spank);
    lifeline = eventfd(0, EFD_CLOEXEC);
    leave_record_unfinished(spank);
}

void start_agent(spank_t spank)
{
    if (record < 0)
        return;
    if (fork_orphan()) {
        /* Without the job's cgroup, no agent runs on a node until a step needs it. */
        const char *event = lifeline >= 0 && join_cgroup(spank) ? "agent" : "no-agent";
        await_record();
        become_user(spank);
        exec_hook((struct hook){event, record, -1, lifeline, 0});
    }
    close(record);
    record = -1;
}
