/* Where an entry's copy lies, and where it is written first. */
#include "table.h"

static const char *tier_folder(struct index *index, uint32_t id)
{
    return index->head->tiers[index_entry(index, id)->tier % MAX_TIERS].folder;
}

/* A key is no path: it may hold `..` or `//`, be of any length, or be the prefix of another. So an object's copy is
 * named by its entry's number, and then the key's end, which keeps the extension. */
static void object_copy_path(const char *folder, uint32_t id, const char *url, char path[PATH_MAX])
{
    const char *name = base_name(url);
    if (strlen(name) > NAME_MAX - 16) name += strlen(name) - (NAME_MAX - 16);
    while ((*name & 0xc0) == 0x80) name++; /* the rest of a character that was cut */
    char *end = append_number(stpcpy(stpcpy(path, folder), "/objects/"), id / 4096);
    strcpy(stpcpy(append_number(stpcpy(end, "/"), id), "-"), name);
}

bool index_copy_path(struct index *index, uint32_t id, char path[PATH_MAX])
{
    const char *folder = tier_folder(index, id), *source = index_source_path(index, id);
    if (*source != '/') object_copy_path(folder, id, source, path);
    else if (strlen(folder) + sizeof "/files/" + strlen(source) > PATH_MAX) return false;
    else strcpy(stpcpy(stpcpy(path, folder), "/files"), source);
    return *source;
}

void incoming_path(struct index *index, uint32_t id, char path[PATH_MAX])
{
    append_number(stpcpy(stpcpy(path, tier_folder(index, id)), "/incoming/"), id);
}

void held_path(struct index *index, uint32_t id, char path[PATH_MAX])
{
    incoming_path(index, id, path);
    strcat(path, ".held");
}
