/* Running stager's Python, which is only ever done as the job's user. */
#include "plugin.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CANNOT_RUN = 127, HOOK_DESCRIPTORS = 4 };

static int set_groups(spank_t spank, uid_t uid, gid_t gid)
{
    gid_t *groups;
    int count;
    if (spank_remote(spank) && spank_get_item(spank, S_JOB_SUPPLEMENTARY_GIDS, &groups, &count) == ESPANK_SUCCESS)
        return setgroups(count, groups);
    struct passwd *user = getpwuid(uid); /* an epilog is not told the groups */
    return user ? initgroups(user->pw_name, gid) : setgroups(0, NULL);
}

static void close_from(int first)
{
#ifdef SYS_close_range
    if (syscall(SYS_close_range, first, ~0U, 0) == 0)
        return;
#endif
    for (long descriptor = sysconf(_SC_OPEN_MAX); descriptor >= first; descriptor--)
        close(descriptor);
}

/* Called in a forked child. Gives up root for good, or exits. */
void become_user(spank_t spank)
{
    uid_t uid;
    gid_t gid;
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    dprintf(score, "0"); /* slurmstepd is exempt from the OOM killer; the user is not */
    setsid();
    if (spank_get_item(spank, S_JOB_UID, &uid) != ESPANK_SUCCESS ||
        spank_get_item(spank, S_JOB_GID, &gid) != ESPANK_SUCCESS || chdir("/") || set_groups(spank, uid, gid) ||
        setresgid(gid, gid, gid) || setresuid(uid, uid, uid))
        _exit(CANNOT_RUN);
}

/* The hook inherits four descriptors and two variables, and nothing else. */
void exec_hook(struct hook hook)
{
    int kept[HOOK_DESCRIPTORS] = {hook.input, hook.output, -1, hook.channel}; /* a broken install stays quiet */
    for (int i = 0; i < HOOK_DESCRIPTORS; i++)
        kept[i] = fcntl(kept[i] < 0 ? open("/dev/null", O_RDWR) : kept[i], F_DUPFD, HOOK_DESCRIPTORS);
    for (int i = 0; i < HOOK_DESCRIPTORS; i++)
        if (dup2(kept[i], i) < 0)
            _exit(CANNOT_RUN);
    close_from(HOOK_DESCRIPTORS);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGALRM, SIG_DFL);
    alarm(hook.seconds);
    umask(077);

    char path[PATH_MAX], conf[PATH_MAX];
    const char *slurm_conf = getenv("SLURM_CONF");
    snprintf(path, sizeof path, "PATH=%s:/usr/bin:/bin", site.commands);
    snprintf(conf, sizeof conf, "SLURM_CONF=%s", slurm_conf ? slurm_conf : "");
    char *variables[] = {path, slurm_conf ? conf : NULL, NULL};
    execle(site.python, site.python, "-I", "-m", "stager.slurm.hooks", hook.event, site.config, NULL, variables);
    _exit(CANNOT_RUN);
}

/* Called in a process that already runs as the user. Returns the hook's exit status, or -1. */
int run_hook(struct hook hook)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        exec_hook(hook);
    if (child < 0)
        return -1;
    while (waitpid(child, &status, 0) < 0)
        if (errno != EINTR)
            return -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

/* The wait has a timeout, because users can stop their own processes. */
void await_child(pid_t child, int seconds)
{
    for (int left = seconds * 200; child > 0 && left > 0 && waitpid(child, NULL, WNOHANG) == 0; left--)
        usleep(5000);
}

/* True in the new process. Neither slurmstepd nor a job's program would reap it, so it is left to init. */
bool fork_orphan(void)
{
    pid_t child = fork();
    if (child == 0 && fork() != 0)
        _exit(0);
    if (child > 0)
        waitpid(child, NULL, 0);
    return child == 0;
}
