/* Prolog and epilog. Slurm gives the extern step no options, so the prolog leaves them in a job record. */
#include "plugin.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RECORDS "/run/stager"

static const char *record_path(spank_t spank)
{
    static char path[PATH_MAX];
    char host[HOST_NAME_MAX + 1] = "";
    uint32_t job = 0;
    gethostname(host, HOST_NAME_MAX);
    spank_get_item(spank, S_JOB_ID, &job);
    snprintf(path, sizeof path, RECORDS "/%s.%u", host, job);
    return path;
}

static int create_job_record(spank_t spank)
{
    if (mkdir(RECORDS, 0711) == 0)
        chmod(RECORDS, 0711); /* a user may see that a job record exists, and so that its job still runs */
    int record = open(record_path(spank), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (record < 0)
        slurm_error("stager: cannot write %s: %m", record_path(spank));
    return record;
}

void write_job_record(spank_t spank)
{
    int record = -1;
    unlink(record_path(spank)); /* an earlier attempt's, if its epilog never ran */
    for (struct spank_option *option = options; option->name; option++) {
        char *value = NULL;
        if (spank_option_getopt(spank, option, &value) != ESPANK_SUCCESS || !value)
            continue;
        if (record < 0 && (record = create_job_record(spank)) < 0)
            return;
        dprintf(record, "%s=%.*s%c", option->name, PATH_MAX, value, 0);
    }
    if (record < 0)
        return;
    for (char **variable = environ; *variable; variable++)
        if (!strncmp(*variable, "SLURM", 5) || !strncmp(*variable, "SPANK_STAGER_", 13))
            dprintf(record, "%.*s%c", PATH_MAX, *variable, 0);
    dprintf(record, "STAGER_TICKET=%s%c", record_path(spank), 0);
    close(record);
}

/* A job that did not ask for staging has no record. This failed open is all that the plugin costs it. */
int open_job_record(spank_t spank)
{
    return open(record_path(spank), O_RDONLY | O_CLOEXEC);
}

void end_job(spank_t spank)
{
    int record = open_job_record(spank);
    if (record < 0)
        return;
    unlink(record_path(spank));
    /* A slow epilog can drain the node, so a long removal goes on by itself after 10 s. */
    run_hook_as_user(spank, (struct hook){"end", record, -1, -1, 3600}, 10);
    close(record);
}
