/* Taking stager's entries out of variables that hold lists. */
#include "plugin.h"

#include <stdlib.h>
#include <string.h>

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && !strcmp(text + strlen(text) - strlen(end), end);
}

/* A new string without the entries that end in `word`, joined by the first separator. NULL if memory runs out. */
char *without_entries(const char *list, const char *separators, const char *word)
{
    char *all = strdup(list), *rest = all, *kept = calloc(strlen(list) + 2, 1);
    for (char *entry; kept && (entry = strsep(&rest, separators));)
        if (*entry && !ends_with(entry, word))
            strcat(strncat(kept, separators, *kept != 0), entry);
    free(all);
    return kept;
}
