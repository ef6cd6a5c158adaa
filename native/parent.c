/* The `stager` command, and the parent of the job that it runs.
 *
 * All of stager's work is done by Python in another process, the supervisor, so nothing that befalls it reaches the
 * job. This process starts the command as the caller would have, passes on each signal once, and exits as the command did.
 *
 * The supervisor writes words to a socket, each ended by NUL: "exit" and a status; or "run", the number of words to
 * come, this program under another name, the command, the variables to add, and an empty word. It is sent the command's status as a line. After that,
 * each byte that it writes renews its time to finish.
 * It exits with a status other than 0 if outputs are not drained.
 * Where the job needs stager's processes, it writes "leave" for "run", and does not name this program.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PYTHON_SCRIPT "stager-python" /* pip puts it beside this program, with the right interpreter in its first line */
#define WITNESS "signal-witness"
#define OUTPUT_FOLDER "STAGER_OUTPUT_FOLDER"
#define END_SECONDS 60
#define TICK ((struct timespec){.tv_nsec = 100000000})

struct helper {
    pid_t pid;
    int socket;
};

static sigset_t all_signals;

/* Above the standard streams, which the caller may have closed. */
static int move_up(int fd)
{
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    close(fd);
    return moved;
}

/* In the child, `pid` is 0. */
static struct helper fork_helper(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) return (struct helper){-1, -1};
    pid_t pid = fork();
    close(ends[pid != 0]);
    return (struct helper){pid, move_up(ends[pid == 0])};
}

static void dismiss(struct helper *helper)
{
    if (helper->pid > 0) kill(helper->pid, SIGKILL);
    if (helper->socket >= 0) close(helper->socket);
    *helper = (struct helper){-1, -1};
}

static bool readable_within(int fd, int milliseconds) { return poll(&(struct pollfd){fd, POLLIN, 0}, 1, milliseconds) > 0; }

/* Until it has loaded, its standard error is set aside, so that a Python that cannot start costs one warning. */
static struct helper start_supervisor(char **python)
{
    struct helper supervisor = fork_helper();
    if (supervisor.pid) return supervisor;
    char descriptors[32];
    snprintf(descriptors, sizeof descriptors, "%d %d", fcntl(supervisor.socket, F_DUPFD, 3), fcntl(2, F_DUPFD, 3));
    setenv("STAGER_PARENT", descriptors, 1);
    /* The preload library would make stubs pass for files, and the drain must see them as they are. */
    setenv("STAGER_OUTER_OUTPUT_FOLDER", getenv(OUTPUT_FOLDER) ?: "", 1);
    unsetenv(OUTPUT_FOLDER);
    int nothing = move_up(open("/dev/null", O_WRONLY));
    dup2(nothing, 2);
    execv(python[0], python);
    _exit(127);
}

/* Returns the witness's program and then the command, or NULL if the supervisor died first. */
static char **receive_command(int socket, bool *leaves)
{
    FILE *stream = fdopen(socket, "r"); /* never closed, and no more is sent until the command has ended */
    char **words = NULL;
    for (size_t count = 0; stream && (words = realloc(words, (count + 1) * sizeof *words)); count++) {
        words[count] = NULL;
        ssize_t length = getdelim(&words[count], &(size_t){0}, '\0', stream);
        if (length <= 0 || words[count][length - 1]) break;
        if (count == 1 && !strcmp(words[0], "exit")) exit(atoi(words[1]));
        size_t end = count ? 2 + strtoul(words[1], NULL, 10) : 2;
        if (count < end || *words[count]) continue;
        for (size_t at = end; at < count; at++) putenv(words[at]);
        words[end] = NULL;
        *leaves = !strcmp(words[0], "leave");
        return words + 2;
    }
    return NULL;
}

/* A signal to a process group, or from Slurm to a whole job, reaches the command by itself. Nothing in a signal says how
 * it was sent, so a witness stands in the command's group: what it got too, from the same sender, is not passed on. */
static _Noreturn void be_witness(void)
{
    prctl(PR_SET_NAME, WITNESS);
    close(1);
    close(2);
    for (siginfo_t asked, got; read(0, &asked, sizeof asked) == sizeof asked;) {
        if (!asked.si_signo) { /* the command's group has changed */
            if (setpgid(0, asked.si_pid)) setpgid(0, 0);
            continue;
        }
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, asked.si_signo);
        bool seen = false; /* Slurm signals a job's processes one by one, so it may be on its way */
        while (!seen && sigtimedwait(&one, &got, &(struct timespec){.tv_nsec = 50000000}) > 0) seen = got.si_pid == asked.si_pid;
        send(0, &seen, sizeof seen, MSG_NOSIGNAL);
    }
    _exit(0);
}

/* It bears the command's words and not stager's name, so that `pkill` and `pidof` find it only along with the command. */
static struct helper start_witness(char **program_and_command)
{
    struct helper witness = fork_helper();
    if (witness.pid) return witness;
    const char *program = program_and_command[0];
    program_and_command[0] = WITNESS;
    dup2(witness.socket, 0);
    /* Past the preload library of an enclosing job, which would report a program that it cannot serve. */
    syscall(SYS_execve, program, program_and_command, (char *[]){NULL});
    be_witness();
}

static bool reached_command(struct helper *witness, const siginfo_t *signal)
{
    bool seen = false;
    if (witness->pid > 0 && send(witness->socket, signal, sizeof *signal, MSG_NOSIGNAL) == sizeof *signal &&
        readable_within(witness->socket, 2000) && read(witness->socket, &seen, sizeof seen) == sizeof seen)
        return seen;
    dismiss(witness);
    return signal->si_code == SI_KERNEL; /* as from the terminal */
}

static void execute(char **command)
{
    execvp(command[0], command);
    /* For a bare name, any other error may come from a folder on the PATH. */
    bool found = errno != ENOENT && (strchr(command[0], '/') || errno == E2BIG || errno == ENOMEM);
    int error = errno;
    for (char *folder = strtok(getenv("PATH") ?: (char[]){""}, ":"); !found && folder; folder = strtok(NULL, ":"))
        found = error != ENOENT && !faccessat(open(folder, O_PATH), command[0], F_OK, 0);
    for (char *at = command[0]; *at; at++)
        if ((unsigned char)*at < ' ' || *at == 0x7f) *at = '?';
    dprintf(2, "stager: %s: %s\n", command[0], found ? strerror(error) : "command not found");
    _exit(found ? 126 : 127);
}

static bool is_stop(int number) { return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU; }

/* Has the signal's default effect on this process. */
static void suffer(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    sigprocmask(SIG_BLOCK, &one, NULL);
}

static int wait_for_command(pid_t child, struct helper *witness)
{
    pid_t group = getpgrp();
    int stopped_by = 0;
    for (bool told_to_stop = false;;) {
        siginfo_t got;
        int status, number = sigtimedwait(&all_signals, &got, &TICK);
        /* Programs such as `timeout` make a group of their own. */
        siginfo_t moved = {.si_pid = getpgid(child)};
        if (moved.si_pid != group) send(witness->socket, &moved, sizeof moved, MSG_NOSIGNAL);
        group = moved.si_pid;
        told_to_stop |= is_stop(number);
        bool is_own = number == SIGCHLD && got.si_code > 0;
        if (number > 0 && !is_own && !reached_command(witness, &got)) {
            if (got.si_code == SI_QUEUE) sigqueue(child, number, got.si_value);
            else kill(child, number);
        }
        if (waitpid(child, &status, WNOHANG | WUNTRACED | WCONTINUED) == child) {
            if (WIFEXITED(status) || WIFSIGNALED(status)) return status;
            stopped_by = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
        }
        if (!told_to_stop || !stopped_by) continue; /* either may be heard of first */
        suffer(is_stop(stopped_by) ? stopped_by : SIGTSTP); /* which a shell waits for */
        told_to_stop = false;
        stopped_by = 0;
    }
}

/* True if it has done all its work. */
static bool wait_for_supervisor(struct helper *supervisor, int status, bool drains)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGTERM);
    dprintf(supervisor->socket, "%d\n", WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
    bool interrupted = false;
    for (int seconds = END_SECONDS; seconds > 0; seconds--) {
        char byte;
        int ending = sigtimedwait(&endings, NULL, &(struct timespec){0});
        if (ending > 0 && seconds > 3) seconds = 3;
        interrupted |= ending == SIGINT; /* SIGTERM leaves outputs the time until SIGKILL */
        if (!readable_within(supervisor->socket, 1000)) continue;
        if (!interrupted) seconds = END_SECONDS;
        if (read(supervisor->socket, &byte, 1) == 1) continue;
        if (waitpid(supervisor->pid, &status, 0) > 0 && WIFSIGNALED(status))
            dprintf(2, "stager: warning: the supervisor died, so the job went on from the source\n");
        return !status;
    }
    dismiss(supervisor);
    if (!drains) dprintf(2, "stager: warning: gave up waiting for the clean-up; `stager clean` finishes it\n");
    else if (isatty(2)) dprintf(2, "\n"); /* after the progress bar */
    return false;
}

/* The lock keeps the folder of outputs in place under a command whose supervisor has died. */
static int hold_outputs(const char *folder)
{
    int lease = folder && *folder ? move_up(open(folder, O_RDONLY | O_DIRECTORY)) : -1;
    flock(lease, LOCK_SH);
    return lease;
}

/* `outputs` is the folder that the supervisor drains, if `lease` holds one. */
static int see_through(pid_t child, struct helper *witness, struct helper *supervisor, const char *outputs, int lease)
{
    int status = wait_for_command(child, witness);
    dismiss(witness);
    close(lease);
    if (!wait_for_supervisor(supervisor, status, lease >= 0) && lease >= 0) {
        dprintf(2, "stager: the outputs in %s are not all drained; `stager flush` on this node delivers them\n", outputs);
        if (!status) return 1;
    }
    if (WIFEXITED(status)) return WEXITSTATUS(status);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    suffer(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

/* The Slurm plugin has forked both: COMMAND_ID SUPERVISOR_ID SOCKET OUTPUTS PROGRAM COMMAND... */
static int adopt(char **words)
{
    struct helper supervisor = {atoi(words[1]), move_up(atoi(words[2]))}, witness = start_witness(words + 4);
    return see_through(atoi(words[0]), &witness, &supervisor, words[3], hold_outputs(words[3]));
}

/* Without a supervisor, the job writes straight to its destination. */
static void name_destination(char **word)
{
    for (; *word && strcmp(*word, "--"); word++) {
        const char *named = !strcmp(*word, "--outputs") ? word[1] : !strncmp(*word, "--outputs=", 10) ? *word + 10 : NULL;
        if (!named) continue;
        mkdir(named, 0777);
        setenv("STAGER_OUTPUTS", realpath(named, NULL) ?: named, 1);
    }
}

/* The words after `--`, or none if a word before it may be the command's own. */
static char **after_options(char **word)
{
    while (*word && strcmp(*word, "run") && strcmp(*word, "record")) word++;
    for (bool is_value = true; *word && (is_value || **word == '-'); word++) {
        if (!strcmp(*word, "--")) return word + 1;
        is_value = **word == '-' && !strchr(*word, '=') && strcmp(*word, "--no-preload") && strcmp(*word, "--calls");
    }
    while (*word) word++;
    return word;
}

static int run(char **python, char **arguments)
{
    sigset_t mask;
    __sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    struct helper supervisor = start_supervisor(python);
    bool leaves = true;
    const char *inherited = getenv(OUTPUT_FOLDER);
    char **command = supervisor.pid > 0 ? receive_command(supervisor.socket, &leaves) : NULL;
    if (leaves) {
        pid_t pid = supervisor.pid;
        dismiss(&supervisor);
        if (pid > 0) waitpid(pid, NULL, 0); /* a zombie counts against the process limit */
    }
    if (!command) {
        name_destination(arguments);
        command = after_options(arguments);
        dprintf(2, "stager: warning: stager itself could not start (see `stager doctor`)%s\n",
                *command ? "; the job runs from the source" : "");
        if (!*command) return 1;
    }

    sigprocmask(SIG_SETMASK, &all_signals, &mask);
    struct helper witness = supervisor.pid > 0 ? start_witness(command++) : supervisor;
    const char *outputs = getenv(OUTPUT_FOLDER) == inherited ? NULL : getenv(OUTPUT_FOLDER);
    int lease = hold_outputs(outputs);
    pid_t parent = getpid(), child = supervisor.pid > 0 ? fork() : 0;
    if (child <= 0) { /* with no supervisor, or no process to spare, the command takes this one's place */
        if (child < 0) dismiss(&witness);
        if (getpid() != parent) prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that cannot be passed on */
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &mask, NULL);
        execute(command);
    }
    return see_through(child, &witness, &supervisor, outputs, lease);
}

/* `stager ARGUMENT...`, or `stager --supervisor PYTHON WORD...` from a Python that was asked to run a job. */
int main(int count, char **words)
{
    static char script[PATH_MAX + sizeof PYTHON_SCRIPT];
    if (!strcmp(words[0], WITNESS)) be_witness();
    sigfillset(&all_signals);
    if (count > 2 && !strcmp(words[1], "--supervisor")) return run(words + 2, words + 2);
    if (count > 7 && !strcmp(words[1], "--adopt")) return adopt(words + 2);
    if (readlink("/proc/self/exe", script, PATH_MAX - 1) <= 0) return perror("stager: /proc/self/exe"), 127;
    strcpy(strrchr(script, '/') + 1, PYTHON_SCRIPT);
    words[0] = script;
    if (count > 1 && (!strcmp(words[1], "run") || !strcmp(words[1], "record"))) return run(words, words);
    execv(script, words);
    return perror(script), 127;
}
