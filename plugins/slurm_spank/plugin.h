/* stager's SPANK plugin. It runs stager's hooks as the job's user and does nothing else.
 *
 *   plugin.c      Slurm's entry points                                 any user
 *   options.c     sbatch, salloc, srun: the --stage-* options          the user
 *   parent.c      sbatch, salloc inside a job: drops its variables     the user
 *   job_script.c  prolog and epilog: the job record, cleaning up       root
 *   extern.c      the extern step: starts this node's agent            root
 *   step.c        every other step: opens the job record, reports      root
 *   task.c        a task's environment                                 the user
 *   hook.c        becoming the user and running a hook                 root, until become_user
 *
 * A job record holds a job's options and Slurm's variables as NAME=VALUE, each ended by a NUL. Root writes it and
 * hands it to the hooks as their standard input. Root never reads it, nor anything that a hook writes.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <slurm/slurm.h>
#include <slurm/spank.h>

/* The arguments on the plugstack.conf line. */
struct site {
    const char *python, *config, *commands;
};
extern struct site site;

struct hook {
    const char *event;
    int input, output; /* -1 stands for /dev/null */
    int channel;       /* becomes descriptor 3: the user's stderr, or the pipe whose closing ends the agent */
    unsigned seconds;  /* until SIGALRM ends the hook; 0 for never */
};

void become_user(spank_t spank);
_Noreturn void exec_hook(struct hook hook);
int run_hook(struct hook hook);
void run_hook_as_user(spank_t spank, struct hook hook, int timeout_seconds);

extern struct spank_option options[];
extern bool option_given;
void forget_parent_job(void);
void register_options(spank_t spank);
void describe_submission(spank_t spank);

void write_job_record(spank_t spank);
int open_job_record(spank_t spank);
void end_job(spank_t spank);

void prepare_agent(spank_t spank);
void start_agent(spank_t spank);

void prepare_step(spank_t spank);
void end_task(spank_t spank);
void start_task(spank_t spank);
extern int step_record, step_answer;
