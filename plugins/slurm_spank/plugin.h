/* stager's SPANK plugin. It runs stager's hooks as the job's user and does nothing else.
 *
 *   plugin.c      Slurm's entry points                                 any user
 *   options.c     sbatch, salloc, srun: the --stage-* options          the user
 *   parent.c      sbatch, salloc inside a job: drops its variables     the user
 *   job_script.c  prolog and epilog: the job record, cleaning up       root
 *   no_prolog.c   what a step does where Slurm skips the prolog        root, but for finish_record
 *   extern.c      the extern step: starts this node's agent            root
 *   step.c        every other step: opens the job record, reports      root
 *   task.c        a task's environment                                 the user
 *   outputs.c     a task with --stage-outputs: its parent and drain    the user
 *   hook.c        becoming the user and running a hook                 root, until become_user
 *   relay.c       a hook that a step waits for                         root, until become_user
 *   cgroup.c      the cgroup of the agent and the hooks                root
 *   variables.c   editing LD_PRELOAD and the like                      the user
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

#define PRELOAD_LIBRARY "libstager-preload.so"

enum { STEP_HOOK_SECONDS = 30, LEAVE_HOOK_SECONDS = 5 };

/* The arguments on the plugstack.conf line. */
struct site {
    const char *python, *config, *commands;
};
extern struct site site;

struct hook {
    const char *event;
    int input, output; /* -1 stands for /dev/null */
    int channel;       /* becomes descriptor 3: where messages for the user go, or the agent's lifeline */
    unsigned seconds;  /* until SIGALRM ends the hook; 0 for never */
};

void become_user(spank_t spank);
_Noreturn void exec_hook(struct hook hook);
int run_hook(struct hook hook);
void await_child(pid_t child, int seconds);
bool fork_orphan(void);

int hold_hook(spank_t spank, struct hook hook);
void relay_hook(int channel, int silent_seconds);
void drop_hook(int channel);

void find_job_cgroup(void);
bool extern_step_runs(void);
bool join_cgroup(spank_t spank);
void remove_cgroup(spank_t spank);

char *without_entries(const char *list, const char *separators, const char *word);

extern struct spank_option options[];
extern char *option_values[];
extern bool option_given; /* any but --stage-outputs, which needs no job record and no agent */
enum { OUTPUTS_OPTION = 7 };
void forget_parent_job(void);
void register_options(spank_t spank);
void describe_submission(spank_t spank);

const char *state_path(spank_t spank, const char *suffix);
void begin_job(spank_t spank);
bool write_job_record(spank_t spank);
int open_job_record(spank_t spank);
void end_job(spank_t spank);

bool site_has_extern_step(void);
bool site_runs_in_job(void);
bool prolog_was_skipped(spank_t spank);
void end_job_without_epilog(spank_t spank);
void write_step_variables(spank_t spank, int record);
void leave_record_unfinished(spank_t spank);
void finish_record(spank_t spank);
void await_record(void);

void prepare_agent(spank_t spank);
void prepare_late_agent(spank_t spank);
void start_agent(spank_t spank);

void prepare_step(spank_t spank);
void prepare_task(spank_t spank);
void end_task(spank_t spank);
void start_task(spank_t spank);
void stage_outputs(spank_t spank);
void write_task_variables(spank_t spank, int input);
extern int step_record, step_answer, task_input, task_hook;
