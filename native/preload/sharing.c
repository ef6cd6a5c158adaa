/* Calls that hand descriptors to another process or program. A descriptor can be moved to its source only while one
 * process has it, so this is the last moment for those that will need it. */
#include "sharing.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "descriptors.h"
#include "failures.h"
#include "locks.h"
#include "outputs.h"
#include "rewrites.h"

/* A program that this library cannot enter could not leave a copy on a failed disk by itself. */
static void prepare_handover(void)
{
    for (int fd = 0; fd < descriptor_limit; fd++) {
        share_lock(fd);
        leave_copy_if_failed(fd);
    }
}

/* A descriptor that is opened only to be inherited may be for a lock, as in the shell's `exec 9<file; flock 9`. */
static void share_from(int first)
{
    if (!process_is(STAGED) || memory_is_borrowed()) return;
    follow_rewrites();
    prepare_handover();
    for (int fd = first; fd < descriptor_limit; fd++) {
        struct descriptor *known = known_descriptor(fd);
        if (known && known->entry && !is_shared(known) && !(known->is_own && known->was_read) &&
            !KERNEL(fcntl, fd, F_GETFD))
            leave_copy(fd);
    }
    sharings++;
}

void share_descriptors(void) { share_from(0); }

/* Launchers set LD_PRELOAD to a library of their own, such as tcmalloc, or make the environment anew. */
static bool passes_job_on(char *const *env)
{
    bool has_library = false, has_job = false;
    for (; env && *env; env++) {
        if (!strncmp(*env, "LD_PRELOAD=", 11)) has_library = strstr(*env, "libstager-preload.so");
        has_job |= !strncmp(*env, "STAGER_JOB=", 11);
    }
    return has_library && has_job;
}

static void note_program(const char *name, bool searches, char *const *env)
{
    if (!name || !process_is(STAGED)) return;
    const char *folders = getenv("PATH") ?: "/bin:/usr/bin"; /* libc's default */
    index_note_program(&job, name, searches ? folders : NULL, passes_job_on(env));
}

static void note_shell(void)
{
    if (process_is(STAGED) && !passes_job_on(environ)) index_note_unserved(&job, "sh", UNSERVED_UNLOADED);
}

#define SHARE(type, name, parameters, call) \
    WRAP(type, name, parameters)            \
    {                                       \
        share_descriptors();                \
        type result = call;                 \
        follow_rewrites();                  \
        return result;                      \
    }
#define SPAWN(name, searches)                                                                                    \
    SHARE(int, name,                                                                                             \
          (pid_t *child, const char *path, void *actions, void *settings, char *const *words, char *const *env), \
          (note_program(path, searches, env), NEXT(name)(child, path, actions, settings, words, env)))

SHARE(int, system, (const char *command), (note_shell(), NEXT(system)(command)))
SHARE(FILE *, popen, (const char *command, const char *mode), (note_shell(), NEXT(popen)(command, mode)))
SPAWN(posix_spawn, false)
SPAWN(posix_spawnp, true)

WRAP(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags))
{
    if (message && message->msg_controllen) share_descriptors();
    return NEXT(sendmsg)(fd, message, flags);
}

/* The mappings that hold locks do not outlive the program. */
#define EXEC(name, parameters, program, searches, env, arguments) \
    WRAP(int, name, parameters)                                   \
    {                                                             \
        prepare_handover();                                       \
        close_outputs();                                          \
        note_program(program, searches, env);                     \
        return NEXT(name) arguments;                              \
    }

EXEC(execv, (const char *path, char *const *words), path, false, environ, (path, words))
EXEC(execvp, (const char *path, char *const *words), path, true, environ, (path, words))
EXEC(execve, (const char *path, char *const *words, char *const *env), path, false, env, (path, words, env))
EXEC(execvpe, (const char *path, char *const *words, char *const *env), path, true, env, (path, words, env))

EXEC(execveat, (int folder, const char *path, char *const *words, char *const *env, int flags),
     folder == AT_FDCWD ? path : NULL, false, env, (folder, path, words, env, flags))

#define EXEC_LIST(name, call)                                                   \
    WRAP(int, name, (const char *path, const char *first, ...))                 \
    {                                                                           \
        va_list rest;                                                           \
        size_t count = 1;                                                       \
        va_start(rest, first);                                                  \
        for (const char *word = first; word; word = va_arg(rest, char *)) count++; \
        va_end(rest);                                                           \
        char *words[count];                                                     \
        va_start(rest, first);                                                  \
        for (size_t n = 0; n < count; n++) words[n] = n ? va_arg(rest, char *) : (char *)first; \
        int result = call;                                                      \
        va_end(rest);                                                           \
        return result;                                                          \
    }

EXEC_LIST(execl, wrap_execv(path, words))
EXEC_LIST(execlp, wrap_execvp(path, words))
EXEC_LIST(execle, wrap_execve(path, words, va_arg(rest, char *const *)))

WRAP(int, fexecve, (int fd, char *const *words, char *const *env))
{
    prepare_handover();
    if (process_is(STAGED)) leave_copy(fd); /* a copy's mode lets no one run it */
    return NEXT(fexecve)(fd, words, env);
}

#ifdef __x86_64__
static struct next next_vfork __attribute__((section("stager_next"), used, aligned(16))) = {"vfork", NULL};

/* dash opens the file of `command <file` itself, which must still be served. */
__attribute__((used)) static void *before_vfork(void)
{
    share_from(1);
    return next_function(&next_vfork);
}

/* vfork returns twice on one stack, so its wrapper must leave no frame there. */
__asm__(".text\n.globl vfork\n.type vfork, @function\nvfork:\n"
        "endbr64\nsub $8, %rsp\ncall before_vfork\nadd $8, %rsp\njmp *%rax\n.size vfork, . - vfork");
#endif
