/* sbatch or salloc inside a staged job: the new job must not take over its staging. This runs as the user. */
#include "plugin.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void drop_entries(const char *name, const char *separators, const char *word)
{
    char *kept = getenv(name) ? without_entries(getenv(name), separators, word) : NULL;
    if (kept && *kept)
        setenv(name, kept, 1);
    else if (kept)
        unsetenv(name);
    free(kept);
}

static bool starts_with(const char *text, const char *start)
{
    return text && !strncmp(text, start, strlen(start));
}

static bool is_inherited(const char *variable, const char *folder, bool recorded_by_hand)
{
    const char *value = strchr(variable, '=');
    if (starts_with(variable, "APPTAINERENV_"))
        variable += strlen("APPTAINERENV_");
    /* Slurm lets an inherited option beat the new script's own #SBATCH line. */
    if (starts_with(variable, "SLURM_SPANK__SLURM_SPANK_OPTION_stager_") || starts_with(variable, "SLURM_SPANK_STAGER_"))
        return getenv("SLURM_JOB_ID");
    if (starts_with(variable, "STAGER_RECORD"))
        return folder && !recorded_by_hand;
    return starts_with(variable, "STAGER_WARNED=") ||
           (folder && value && starts_with(variable, "STAGER_") && starts_with(value + 1, folder));
}

void forget_parent_job(void)
{
    if (spank_context() != S_CTX_ALLOCATOR)
        return;
    const char *job = getenv("STAGER_JOB"), *recording = getenv("STAGER_RECORD");
    char *folder = job && strstr(job, "/stager-") ? strdup(job) : NULL;
    bool recorded_by_hand = recording && !(folder && starts_with(recording, folder));
    if (folder) /* Apptainer refuses to start if a folder that it is to bind has gone */
        drop_entries("APPTAINER_BIND", ",", strrchr(folder, '/'));
    if (folder && !recorded_by_hand) {
        drop_entries("APPTAINER_BIND", ",", PRELOAD_LIBRARY);
        drop_entries("LD_PRELOAD", ": ", PRELOAD_LIBRARY);
        drop_entries("APPTAINERENV_LD_PRELOAD", ": ", PRELOAD_LIBRARY);
    }
    for (int i = 0; environ[i];) {
        bool inherited = is_inherited(environ[i], folder, recorded_by_hand);
        char *name = inherited ? strndup(environ[i], strcspn(environ[i], "=")) : NULL;
        if (!name || !getenv(name) || unsetenv(name)) /* which moves the later variables up */
            i++;
        free(name);
    }
    free(folder);
}
