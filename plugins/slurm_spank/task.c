/* A task just before its command starts. Slurm has made this process wholly the user's. */
#include "plugin.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

/* Later steps inherit STAGER_WARNED, and so do not repeat the warning. */
static void warn_once(spank_t spank, const char *cause)
{
    char job[16] = "", warned[16] = "";
    uint32_t task = 0;
    spank_getenv(spank, "SLURM_JOB_ID", job, sizeof job);
    spank_getenv(spank, "STAGER_WARNED", warned, sizeof warned);
    spank_get_item(spank, S_TASK_GLOBAL_ID, &task);
    if (task == 0 && strcmp(job, warned))
        dprintf(STDERR_FILENO, "stager: warning: %s; the job reads from the source\n", cause);
    spank_setenv(spank, "STAGER_WARNED", job, 1);
    spank_unsetenv(spank, "STAGER_JOB"); /* an earlier step's copies have not been checked for this one */
}

/* The hook gets the job's environment as data, so that the job's own libraries and preloads cannot break it. */
void write_task_variables(spank_t spank, int input)
{
    char **variables = NULL;
    spank_get_item(spank, S_JOB_ENV, &variables);
    for (; variables && *variables; variables++)
        dprintf(input, "task:%s%c", *variables, 0);
}

static void ask_hook(spank_t spank)
{
    off_t start = 0;
    sendfile(task_input, step_record, &start, 1 << 20);
    write_task_variables(spank, task_input);
    char **words = NULL;
    if (spank_get_item(spank, S_JOB_ARGV, &(int){0}, &words) == ESPANK_SUCCESS && words && *words)
        dprintf(task_input, "STAGER_COMMAND=%s%c", *words, 0);
    relay_hook(task_hook, STEP_HOOK_SECONDS);
    if (lseek(step_answer, 0, SEEK_END) == 0)
        dprintf(step_answer, "failed%c", 0);
}

/* The answer is NAME=VALUE to set a variable and NAME to unset one, each ended by a NUL, and then "ok". */
static bool apply_answer(spank_t spank)
{
    off_t size = lseek(step_answer, 0, SEEK_END);
    char *answer = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, step_answer, 0);
    if (answer == MAP_FAILED || size < 3 || memcmp(answer + size - 3, "ok", 3))
        return false;
    for (char *name = answer, *next; name < answer + size - 3; name = next) {
        next = name + strlen(name) + 1;
        char *equals = strchr(name, '=');
        if (equals) {
            *equals = 0;
            spank_setenv(spank, name, equals + 1, 1);
        } else
            spank_unsetenv(spank, name);
    }
    return true;
}

/* Another plugin may have put the task into a container. Without the library there, every program would complain. */
static void check_container(spank_t spank)
{
    char folder[PATH_MAX], preloads[2 * PATH_MAX];
    if (spank_getenv(spank, "STAGER_JOB", folder, sizeof folder) ||
        spank_getenv(spank, "LD_PRELOAD", preloads, sizeof preloads))
        return;
    const char *colon = strrchr(preloads, ':'), *library = colon ? colon + 1 : preloads;
    bool lacks_library = access(library, F_OK);
    char *kept = lacks_library ? without_entries(preloads, ": ", PRELOAD_LIBRARY) : NULL;
    if (kept)
        spank_setenv(spank, "LD_PRELOAD", kept, 1);
    if (lacks_library || access(folder, F_OK))
        warn_once(spank, "the step's container must mount $STAGER_JOB and the library in $LD_PRELOAD");
}

static void stage_task(spank_t spank)
{
    if (!site_has_extern_step())
        return warn_once(spank, "staging needs PrologFlags=Contain in slurm.conf, so ask the site to set it "
                                "or use `srun stager run`");
    if (step_record < 0 && site_runs_in_job())
        return warn_once(spank, "with PrologFlags=RunInJob, staging needs the job's extern step, which has ended");
    if (step_record < 0)
        return warn_once(spank, "the job's prolog saw no --stage option, so give it to sbatch or salloc "
                                "and not to an srun inside the job");
    /* The first task on this node runs the hook, and the others wait on the lock for its output. */
    struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fcntl(step_answer, F_SETLKW, &whole) == 0 && lseek(step_answer, 0, SEEK_END) == 0)
        ask_hook(spank);
    bool staged = apply_answer(spank);
    close(step_answer); /* unlocks */
    if (staged)
        check_container(spank);
    else
        warn_once(spank, "stager does not start on this node, so ask the site to run `stager doctor`");
}

void start_task(spank_t spank)
{
    finish_record(spank);
    if (step_record >= 0 || option_given)
        stage_task(spank);
    if (task_hook >= 0)
        drop_hook(task_hook);
}
