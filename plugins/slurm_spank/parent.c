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

/* The library is PACKAGE/bundled/NAME, and the package is bound too. */
static void drop_package_bind(void)
{
    const char *binds = getenv("APPTAINER_BIND"), *end = binds ? strstr(binds, "/bundled/" PRELOAD_LIBRARY) : NULL;
    if (!end)
        return;
    const char *comma = memrchr(binds, ',', end - binds), *start = comma ? comma + 1 : binds;
    char *package = strndup(start, end - start);
    if (package && *package)
        drop_entries("APPTAINER_BIND", ",", package);
    free(package);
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
    if (starts_with(variable, "SLURM_SPANK__SLURM_SPANK_OPTION_stager_") ||
        starts_with(variable, "SLURM_SPANK_STAGER_"))
        return getenv("SLURM_JOB_ID");
    if (starts_with(variable, "STAGER_RECORD"))
        return folder && !recorded_by_hand;
    return starts_with(variable, "STAGER_WARNED=") || starts_with(variable, "STAGER_OUTPUTS=") ||
           starts_with(variable, "STAGER_OUTPUT_FOLDER=") ||
           (folder && value && starts_with(variable, "STAGER_") && starts_with(value + 1, folder));
}

void forget_parent_job(void)
{
    if (spank_context() != S_CTX_ALLOCATOR)
        return;
    const char *job = getenv("STAGER_JOB"), *recording = getenv("STAGER_RECORD");
    /* The job's folder is named stager-UID-KEY, and its other folders end in -KEY too. */
    const char *name = job ? strstr(basename(job), "stager-") : NULL;
    const char *key = name ? strchr(name + strlen("stager-"), '-') : NULL;
    char *folder = key ? strdup(job) : NULL;
    bool recorded_by_hand = recording && !(folder && starts_with(recording, folder));
    if (folder) /* Apptainer refuses to start if a folder that it is to bind has gone */
        drop_entries("APPTAINER_BIND", ",", folder + (key - job));
    drop_entries("APPTAINER_BIND", ",", ".undrained");
    if ((folder || getenv("STAGER_OUTPUT_FOLDER")) && !recorded_by_hand) {
        drop_package_bind();
        drop_entries("APPTAINER_BIND", ",", PRELOAD_LIBRARY);
        drop_entries("LD_PRELOAD", ": ", PRELOAD_LIBRARY);
        drop_entries("APPTAINERENV_LD_PRELOAD", ": ", PRELOAD_LIBRARY);
    }
    for (int i = 0; environ[i];) {
        bool inherited = is_inherited(environ[i], folder, recorded_by_hand);
        char *variable = inherited ? strndup(environ[i], strcspn(environ[i], "=")) : NULL;
        if (!variable || !getenv(variable) || unsetenv(variable)) /* which moves the later variables up */
            i++;
        free(variable);
    }
    free(folder);
}
