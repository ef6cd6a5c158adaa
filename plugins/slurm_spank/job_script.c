/* Prolog and epilog. Slurm gives the extern step no options, so the prolog leaves them in a ticket. */
#include "plugin.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TICKETS "/run/stager"

static const char *ticket_path(spank_t spank)
{
    static char path[PATH_MAX];
    char host[HOST_NAME_MAX + 1] = "";
    uint32_t job = 0;
    gethostname(host, HOST_NAME_MAX);
    spank_get_item(spank, S_JOB_ID, &job);
    snprintf(path, sizeof path, TICKETS "/%s.%u", host, job);
    return path;
}

static int create_ticket(spank_t spank)
{
    if (mkdir(TICKETS, 0711) == 0)
        chmod(TICKETS, 0711); /* a user may see that a ticket exists, and so that its job still runs */
    int ticket = open(ticket_path(spank), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (ticket < 0)
        slurm_error("stager: cannot write %s: %m", ticket_path(spank));
    return ticket;
}

void write_ticket(spank_t spank)
{
    int ticket = -1;
    unlink(ticket_path(spank)); /* an earlier attempt's, if its epilog never ran */
    for (struct spank_option *option = options; option->name; option++) {
        char *value = NULL;
        if (spank_option_getopt(spank, option, &value) != ESPANK_SUCCESS || !value)
            continue;
        if (ticket < 0 && (ticket = create_ticket(spank)) < 0)
            return;
        dprintf(ticket, "%s=%.*s%c", option->name, PATH_MAX, value, 0);
    }
    if (ticket < 0)
        return;
    for (char **variable = environ; *variable; variable++)
        if (!strncmp(*variable, "SLURM", 5) || !strncmp(*variable, "SPANK_STAGER_", 13))
            dprintf(ticket, "%.*s%c", PATH_MAX, *variable, 0);
    dprintf(ticket, "STAGER_TICKET=%s%c", ticket_path(spank), 0);
    close(ticket);
}

/* Fails for a job that did not ask for staging, which is all that the plugin costs such a job. */
int open_ticket(spank_t spank)
{
    return open(ticket_path(spank), O_RDONLY | O_CLOEXEC);
}

void end_job(spank_t spank)
{
    int ticket = open_ticket(spank);
    if (ticket < 0)
        return;
    unlink(ticket_path(spank));
    /* A slow epilog can drain the node, so a long removal goes on by itself after 10 s. */
    run_hook_as_user(spank, (struct hook){"end", ticket, -1, -1, 3600}, 10);
    close(ticket);
}
