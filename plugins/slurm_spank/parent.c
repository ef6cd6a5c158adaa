/* sbatch or salloc inside a staged job: the new job must not take over its staging. This runs as the user. */
#include "plugin.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Apptainer refuses to start if a folder that it is to bind has gone. */
static void drop_binds(const char *folder_name)
{
    const char *binds = getenv("APPTAINER_BIND");
    char *rest = binds ? strdup(binds) : NULL, *kept = binds ? calloc(strlen(binds) + 2, 1) : NULL, *all = rest;
    if (rest && kept) {
        for (char *bind; (bind = strsep(&rest, ","));)
            if (!strstr(bind, folder_name))
                strcat(strcat(kept, *kept ? "," : ""), bind);
        setenv("APPTAINER_BIND", kept, 1);
    }
    free(all);
    free(kept);
}

/* Slurm lets an inherited option beat the new script's own #SBATCH line. */
static bool is_inherited(const char *variable, const char *folder)
{
    const char *option = "SLURM_SPANK__SLURM_SPANK_OPTION_stager_", *value = strchr(variable, '=');
    return !strncmp(variable, option, strlen(option)) || !strncmp(variable, "STAGER_WARNED=", 14) ||
           (folder && value && strstr(variable, "STAGER_") && !strncmp(value + 1, folder, strlen(folder)));
}

void forget_parent_job(void)
{
    if (spank_context() != S_CTX_ALLOCATOR || !getenv("SLURM_JOB_ID"))
        return;
    const char *job = getenv("STAGER_JOB");
    char *folder = job && strstr(job, "/stager-") ? strdup(job) : NULL;
    if (folder)
        drop_binds(strrchr(folder, '/'));
    for (int i = 0; environ[i];) {
        char *name = is_inherited(environ[i], folder) ? strndup(environ[i], strcspn(environ[i], "=")) : NULL;
        if (!name || !getenv(name) || unsetenv(name)) /* which moves the later variables up */
            i++;
        free(name);
    }
    free(folder);
}
