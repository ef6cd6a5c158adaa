/* The options, as sbatch, salloc and srun see them. This runs in the user's own process. */
#include "plugin.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { REFUSED = 65 }; /* the check hook's exit status for a bad option; no other failure stops a job */

bool option_given;

static int take_option(int index, const char *value, int remote);

struct spank_option options[] = {
    {"stage-policy", "NAME|FILE", "Copy the files that this policy picks to each node, as in small-files.", 1, 0,
     take_option},
    {"stage-profile", "SOURCE", "Plan from this Darshan log, trace, recording, folder or file list.", 1, 1, take_option},
    {"stage-manifest", "FILE", "Stage what `stager plan` or `stager pack` wrote.", 1, 2, take_option},
    {"stage-budget", "SIZE", "Use at most this much space on each node.", 1, 3, take_option},
    {"stage-wait", "none|all|SIZE|PERCENT%", "Hold the job until this much is local.", 1, 4, take_option},
    {"stage-check", "open|step|never", "When to compare a copy with its source.", 1, 5, take_option},
    {"stage-broadcast", "yes|no", "With a pack and --stage-wait: one node reads it, and sends it to all.", 1, 6,
     take_option},
    {"stage-outputs", "DIR", "Drain to this folder what the job writes in $STAGER_OUTPUTS.", 1, OUTPUTS_OPTION,
     take_option},
    SPANK_OPTIONS_TABLE_END,
};
char *option_values[sizeof options / sizeof *options];

static bool submitting(void)
{
    spank_context_t context = spank_context();
    return context == S_CTX_ALLOCATOR || (context == S_CTX_LOCAL && !getenv("SLURM_JOB_ID"));
}

static int take_option(int index, const char *value, int remote)
{
    option_given |= index != OUTPUTS_OPTION;
    option_values[index] = value ? strdup(value) : NULL;
    if (remote || !submitting())
        return 0;
    int input = memfd_create("stager", MFD_CLOEXEC);
    dprintf(input, "%s=%s%c", options[index].name, value ? value : "", 0);
    int status = run_hook((struct hook){"check", input, -1, STDERR_FILENO, 20});
    close(input);
    return status == REFUSED ? -1 : 0;
}

void register_options(spank_t spank)
{
    for (struct spank_option *option = options; option->name; option++)
        spank_option_register(spank, option);
}

/* A plugin cannot rewrite an option, so the working folder, which relative paths start from, goes in a variable.
 * The submission time tells apart two jobs that get the same id. */
void describe_submission(spank_t spank)
{
    char text[PATH_MAX];
    if (!(option_given || option_values[OUTPUTS_OPTION]) || !submitting())
        return;
    if (getcwd(text, sizeof text))
        spank_job_control_setenv(spank, "STAGER_SUBMIT_FOLDER", text, 1);
    snprintf(text, sizeof text, "%lld", (long long)time(NULL));
    spank_job_control_setenv(spank, "STAGER_SUBMIT_TIME", text, 1);
}
