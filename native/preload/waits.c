/* Calls by which a process learns that another has written. What it does next, such as looking at a mapping or
 * calling fscanf, may pass no wrapper, so it follows rewrites as they return. */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "changes.h"
#include "rewrites.h"

#define WAIT(type, name, parameters, arguments) \
    WRAP(type, name, parameters)                \
    {                                           \
        type result = NEXT(name) arguments;     \
        follow_rewrites();                      \
        return result;                          \
    }

WAIT(pid_t, wait, (int *status), (status))
WAIT(pid_t, waitpid, (pid_t child, int *status, int flags), (child, status, flags))
WAIT(pid_t, wait3, (int *status, int flags, void *usage), (status, flags, usage))
WAIT(pid_t, wait4, (pid_t child, int *status, int flags, void *usage), (child, status, flags, usage))
WAIT(int, waitid, (idtype_t kind, id_t child, siginfo_t *about, int flags), (kind, child, about, flags))
WAIT(int, pclose, (FILE * stream), (stream))
WAIT(ssize_t, recv, (int fd, void *data, size_t size, int flags), (fd, data, size, flags))
WAIT(ssize_t, recvfrom, (int fd, void *data, size_t size, int flags, void *sender, socklen_t *length),
     (fd, data, size, flags, sender, length))

WRAP(ssize_t, recvmsg, (int fd, struct msghdr *message, int flags))
{
    ssize_t count = NEXT(recvmsg)(fd, message, flags);
    for (struct cmsghdr *part = count < 0 ? NULL : CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS || !process_is(STAGED)) continue;
        for (const int *sent = (const int *)CMSG_DATA(part); (const char *)(sent + 1) <= (char *)part + part->cmsg_len; sent++)
            note_inherited(*sent, NULL);
    }
    follow_rewrites();
    return count;
}
