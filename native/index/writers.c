#include "writers.h"

#include <string.h>

#include "kernel.h"

#define EXCHANGE 2 /* RENAME_EXCHANGE, which older headers lack */

bool exchange_names(const char *one, const char *other) { return !KERNEL(renameat2, AT_FDCWD, one, AT_FDCWD, other, EXCHANGE); }

bool is_log_name(const char *path)
{
    static const char *const endings[] = {"log", "out", "err", "txt", "csv", "tsv", "jsonl", "wandb", "stdout", "stderr"};
    const char *name = basename(path), *dot = strrchr(name, '.');
    for (size_t i = 0; i < COUNT(endings); i++)
        if (!strcmp(dot ? dot + 1 : name, endings[i])) return true;
    return strstr(name, "tfevents");
}
