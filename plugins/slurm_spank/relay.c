/* Hooks that a step waits for. They speak through a socket, so one that hangs holds nothing that the step needs. */
#include "plugin.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Called as root. The hook is forked now, and runs when `relay_hook` is called with the socket that this returns. */
int hold_hook(spank_t spank, struct hook hook)
{
    int ends[2];
    char start;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return -1;
    if (fork_orphan()) {
        close(ends[0]);
        if (read(ends[1], &start, 1) != 1)
            _exit(0);
        join_cgroup(spank);
        become_user(spank);
        hook.channel = ends[1];
        exec_hook(hook);
    }
    close(ends[1]);
    return ends[0];
}

/* Called as the user. Copies the hook's messages to standard error until it ends, or has been silent for too long.
 * A hook that is waiting on purpose sends NULs. */
void relay_hook(int channel, int silent_seconds)
{
    char text[4097];
    if (send(channel, "", 1, MSG_NOSIGNAL) != 1)
        return;
    for (int silence = 0; silence < silent_seconds; silence++) { /* a second at a time, as a job can be suspended */
        if (poll(&(struct pollfd){.fd = channel, .events = POLLIN}, 1, 1000) != 1)
            continue;
        ssize_t size = read(channel, text, sizeof text - 1);
        if (size <= 0)
            return;
        text[size] = 0;
        for (char *part = text; part < text + size; part += strlen(part) + 1)
            if (*part && write(STDERR_FILENO, part, strlen(part)) < 0)
                break;
        silence = -1;
    }
}

/* Ends a hook that was never started. */
void drop_hook(int channel)
{
    shutdown(channel, SHUT_RDWR);
    close(channel);
}
