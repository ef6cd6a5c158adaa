/* Prolog and epilog. Slurm gives the extern step no options, so the prolog leaves them in a job record. */
#include "plugin.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RECORDS "/run/stager"

const char *state_path(spank_t spank, const char *suffix)
{
    static char path[PATH_MAX];
    char host[HOST_NAME_MAX + 1] = "";
    uint32_t job = 0;
    gethostname(host, HOST_NAME_MAX);
    spank_get_item(spank, S_JOB_ID, &job);
    snprintf(path, sizeof path, RECORDS "/%s.%u%s", host, job, suffix);
    return path;
}

static const char *record_path(spank_t spank)
{
    return state_path(spank, "");
}

static void write_prolog_variables(int record)
{
    for (char **variable = environ; *variable; variable++)
        if (!strncmp(*variable, "SLURM", 5) || !strncmp(*variable, "SPANK_STAGER_", 13))
            dprintf(record, "%.*s%c", PATH_MAX, *variable, 0);
}

/* Steps may do this side by side, so the record appears whole. True for the one that made it. */
bool write_job_record(spank_t spank)
{
    char draft[] = RECORDS "/new.XXXXXX";
    if (mkdir(RECORDS, 0711) == 0)
        chmod(RECORDS, 0711); /* a user may see that a job record exists, and so that its job still runs */
    int record = mkostemp(draft, O_CLOEXEC);
    if (record < 0) {
        slurm_error("stager: cannot write in " RECORDS ": %m");
        return false;
    }
    for (int i = 0; options[i].name; i++)
        if (option_values[i])
            dprintf(record, "%s=%.*s%c", options[i].name, PATH_MAX, option_values[i], 0);
    if (spank_remote(spank))
        write_step_variables(spank, record);
    else
        write_prolog_variables(record);
    dprintf(record, "STAGER_TICKET=%s%c", record_path(spank), 0);
    close(record);
    bool made = link(draft, record_path(spank)) == 0;
    unlink(draft);
    return made;
}

void begin_job(spank_t spank)
{
    if (unlink(record_path(spank)) == 0) /* an earlier attempt's, if its epilog never ran */
        unlink(state_path(spank, ".cgroup"));
    for (int i = 0; i < OUTPUTS_OPTION; i++) /* a prolog gets no callbacks */
        if (spank_option_getopt(spank, &options[i], &option_values[i]) == ESPANK_SUCCESS && option_values[i])
            option_given = true;
    if (option_given)
        write_job_record(spank);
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
    remove_cgroup(spank);
    pid_t child = fork();
    if (child == 0) {
        become_user(spank);
        exec_hook((struct hook){"end", record, -1, -1, 3600});
    }
    await_child(child, 10); /* a slow epilog can drain the node, so a long removal goes on by itself */
    close(record);
}
