/* A task with --stage-outputs. Slurm has made this process wholly the user's.
 *
 * A step must last until its outputs are drained, and fail if they are not, and only a task's own process decides
 * either. So it forks: the child goes on to become the command, and this one becomes its parent, as under `stager run`.
 */
#include "plugin.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static pid_t start_supervisor(spank_t spank, int socket)
{
    int input = memfd_create("stager", MFD_CLOEXEC);
    mode_t mask = umask(0);
    umask(mask);
    dprintf(input, "stage-outputs=%s%cSTAGER_UMASK=%u%c", option_values[OUTPUTS_OPTION], 0, mask, 0);
    write_task_variables(spank, input);
    pid_t supervisor = fork();
    if (supervisor == 0)
        exec_hook((struct hook){"outputs", input, socket, STDERR_FILENO, 0});
    close(input);
    close(socket);
    return supervisor;
}

/* The supervisor sends "run" or "leave", "1", the parent's program, variables and an empty word, each ended by a NUL.
 * Returns that program; an empty string after "leave", when nothing is to be drained; or NULL if it died. */
static char *take_variables(spank_t spank, int socket)
{
    FILE *stream = fdopen(socket, "r"); /* never closed, and no more is sent until the command has ended */
    char *word = NULL, *program = NULL;
    size_t size = 0;
    bool runs = false;
    for (int count = 0; stream && getdelim(&word, &size, 0, stream) > 0; count++) {
        char *equals = count > 2 ? strchr(word, '=') : NULL;
        if (count == 0)
            runs = !strcmp(word, "run");
        else if (count == 2)
            program = strdup(runs ? word : "");
        else if (equals)
            *equals = 0, spank_setenv(spank, word, equals + 1, 1);
        else if (count > 2)
            return free(word), program;
    }
    return free(word), free(program), NULL;
}

/* As in a container that another plugin has entered, which lacks our Python. The script's folder serves if it is there. */
static void do_without(spank_t spank, char **command)
{
    char inherited[PATH_MAX] = "", path[2 * PATH_MAX] = "";
    const char *destination = option_values[OUTPUTS_OPTION];
    if (!spank_getenv(spank, "STAGER_OUTPUTS", inherited, sizeof inherited) && !access(inherited, F_OK))
        return;
    for (; *inherited && *command; command++)
        if (strstr(*command, inherited)) {
            dprintf(STDERR_FILENO, "stager: the step cannot see $STAGER_OUTPUTS, so its container must mount that\n");
            _exit(1);
        }
    if (*destination != '/' && !spank_getenv(spank, "SLURM_SPANK_STAGER_SUBMIT_FOLDER", path, PATH_MAX))
        strcat(path, "/");
    strncat(path, destination, PATH_MAX - 1);
    mkdir(path, 0777);
    spank_setenv(spank, "STAGER_OUTPUTS", path, 1);
    dprintf(STDERR_FILENO, "stager: warning: stager does not start here, so ask the site to run `stager doctor`; "
                           "the job writes straight to its destination\n");
}

static _Noreturn void become_parent(spank_t spank, char *program, pid_t child, pid_t supervisor, int socket,
                                    int count, char **command)
{
    char numbers[3][16], folder[PATH_MAX] = "";
    snprintf(numbers[0], sizeof *numbers, "%d", child);
    snprintf(numbers[1], sizeof *numbers, "%d", supervisor);
    snprintf(numbers[2], sizeof *numbers, "%d", fcntl(socket, F_DUPFD, 3));
    spank_getenv(spank, "STAGER_OUTPUT_FOLDER", folder, sizeof folder);
    char *first[] = {"stager", "--adopt", numbers[0], numbers[1], numbers[2], folder, program};
    char **words = calloc(sizeof first / sizeof *first + count + 1, sizeof *words);
    if (words) {
        memcpy(mempcpy(words, first, sizeof first), command, count * sizeof *words);
        execve(program, words, (char *[]){NULL});
    }
    dprintf(STDERR_FILENO, "stager: cannot run %s: %m\n", program);
    _exit(1);
}

void stage_outputs(spank_t spank)
{
    int ends[2], count = 0;
    char **command = NULL;
    if (!option_values[OUTPUTS_OPTION] || spank_get_item(spank, S_JOB_ARGV, &count, &command) != ESPANK_SUCCESS)
        return;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return do_without(spank, command);
    pid_t supervisor = start_supervisor(spank, ends[1]), parent = getpid();
    char *program = take_variables(spank, ends[0]);
    if (!program || !*program) {
        if (supervisor > 0)
            waitpid(supervisor, NULL, 0);
        if (!program)
            do_without(spank, command);
        return free(program);
    }
    sigset_t all, mask;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &mask);
    pid_t child = fork();
    if (child > 0)
        become_parent(spank, program, child, supervisor, ends[0], count, command);
    if (getpid() == parent) {
        dprintf(STDERR_FILENO, "stager: cannot start the command: %m\n");
        _exit(1);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that cannot be passed on */
    sigprocmask(SIG_SETMASK, &mask, NULL);
    free(program);
}
