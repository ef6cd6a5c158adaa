/* From a path as a program spells it to its entry. */
#include "table.h"

static uint32_t find_hashed(struct index *index, uint64_t hash, const char *path_or_null)
{
    struct head *whole = index->whole;
    struct table table = table_in(whole);
    for (uint64_t probe = 0; probe < table.slot_count; probe++) {
        uint32_t id = table.by_path[(hash + probe) & (table.slot_count - 1)] - 1;
        if (id >= whole->entry_count) break;
        const char *planned = index_source_path(index, id);
        if (path_or_null ? !strcmp(planned, path_or_null) : hash_text(planned, strlen(planned)) == hash) return id;
    }
    return NO_ENTRY;
}

INDEX_API uint32_t index_find_planned(struct index *index, const char *path)
{
    return index_has_table(index) ? find_hashed(index, hash_text(path, strlen(path)), path) : NO_ENTRY;
}

/* A link can be pointed elsewhere, after which the two spellings name different files. */
static bool alias_holds(struct index *index, struct alias *alias, const char *resolved, const char *planned)
{
    uint32_t generation = index->head->generation;
    bool lasts = index->head->check != CHECK_OPEN && !index->head->watched_is_full;
    if (lasts && alias->checked == generation) return true;
    struct attributes one, other;
    if (inspect_source(index, resolved, 0, lasts, &one) || inspect_source(index, planned, 0, lasts, &other)) return false;
    if (one.device != other.device || one.inode != other.inode) return false;
    alias->checked = generation;
    return true;
}

static uint32_t find_aliased(struct index *index, const char *path)
{
    struct head *whole = index->whole;
    const char *names = table_in(whole).names;
    for (struct alias *alias = whole->aliases; alias < whole->aliases + whole->alias_count; alias++) {
        const char *resolved = names + alias->resolved, *planned = names + alias->planned;
        size_t length = strlen(resolved);
        if (strncmp(path, resolved, length) || path[length] != '/' || strlen(planned) >= PATH_MAX) continue;
        char respelt[strlen(planned) + strlen(path + length) + 1];
        strcpy(stpcpy(respelt, planned), path + length);
        uint32_t id = index_find_planned(index, respelt);
        if (id != NO_ENTRY && alias_holds(index, alias, resolved, planned)) return id;
    }
    return NO_ENTRY;
}

static OWN_FRAME uint32_t find_spelt(struct index *index, int folder_fd, const char *path)
{
    char absolute[PATH_MAX];
    if (!make_absolute(folder_fd, path, absolute)) return NO_ENTRY;
    uint32_t id = index_find_planned(index, absolute);
    return id != NO_ENTRY ? id : find_aliased(index, absolute);
}

static OWN_FRAME void await_plan(struct head *head, int folder_fd, const char *path)
{
    char absolute[PATH_MAX];
    if (make_absolute(folder_fd, path, absolute)) await_backends(head, absolute);
}

uint32_t index_find(struct index *index, int folder_fd, const char *path)
{
    if (index->head && index->head->awaited_until && !index->head->patience) await_plan(index->head, folder_fd, path);
    if (!index_has_table(index)) return NO_ENTRY;
    struct table table = table_in(index->whole);
    const char *name = base_name(path);
    if (!*name || !strcmp(name, ".") || !strcmp(name, "..")) return NO_ENTRY;
    if (!bloom_has(table.base_names, table.slot_count / 8, hash_text(name, strlen(name)))) return NO_ENTRY;
    return find_spelt(index, folder_fd, path);
}

uint32_t index_find_copy(struct index *index, const char *path)
{
    for (unsigned tier = 0; index->head && tier < index->head->tier_count; tier++) {
        const char *folder = index->head->tiers[tier].folder;
        size_t length = strlen(folder);
        if (strncmp(path, folder, length)) continue;
        if (!strncmp(path + length, "/files/", 7)) return index_find_planned(index, path + length + 6);
        if (strncmp(path + length, LINKS_FOLDER, strlen(LINKS_FOLDER)) || !index_has_table(index)) continue;
        uint32_t id = 0;
        for (path += length + strlen(LINKS_FOLDER); *path >= '0' && *path <= '9'; path++) id = id * 10 + (*path - '0');
        return *path == '/' && path[1] && id < index->head->entry_count ? id : NO_ENTRY;
    }
    return NO_ENTRY;
}

/* For hints, which come before the copier has seen the file's inode. The client holds the folder, so this is cheap. */
static OWN_FRAME uint32_t find_in_real_folder(struct index *index, const char *path)
{
    char real[PATH_MAX];
    const char *name = base_name(path);
    if (name == path || strlen(path) >= PATH_MAX || !index_has_table(index)) return NO_ENTRY;
    *(char *)mempcpy(real, path, name - path) = 0;
    int folder = KERNEL(openat, AT_FDCWD, real, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0) return NO_ENTRY;
    uint32_t id = index_find(index, folder, name);
    KERNEL(close, folder);
    return id;
}

/* A key names a file to the agent in eight bytes, and can be made before the table is there. */
INDEX_API uint64_t index_key(struct index *index, const char *path, uint32_t *opens_so_far)
{
    char absolute[PATH_MAX];
    uint32_t id = index_find_planned(index, path);
    if (id == NO_ENTRY) id = index_find(index, AT_FDCWD, path);
    if (id == NO_ENTRY) id = find_in_real_folder(index, path);
    if (id != NO_ENTRY && state_of(index_entry(index, id)->status) == OTHER_NAME)
        id = entry_with_copy(index, index_entry(index, id)->source.device, index_entry(index, id)->source.inode);
    *opens_so_far = id == NO_ENTRY ? 0 : index_entry(index, id)->opens;
    if (id != NO_ENTRY) path = index_source_path(index, id);
    else if (!strstr(path, "://") && make_absolute(AT_FDCWD, path, absolute)) path = absolute;
    return hash_text(path, strlen(path));
}

INDEX_API uint32_t index_find_key(struct index *index, uint64_t key)
{
    return index_has_table(index) ? find_hashed(index, key, NULL) : NO_ENTRY;
}

void index_count_miss(struct index *index, uint32_t id, enum state why)
{
    index->head->misses[why]++;
    index_entry(index, id)->opens++;
}

void index_count(struct index *index, uint32_t id, bool hit)
{
    struct entry *entry = index_entry(index, id);
    if (hit) {
        index->head->hits++;
        index->head->tiers[entry->tier % MAX_TIERS].hits++;
        entry->opens++;
    } else {
        uint32_t status = entry->status;
        index_count_miss(index, id, status & RECORD_LOCKED ? LOCKED : state_of(status));
    }
}

void count_early_open(struct index *index, uint64_t nth)
{
    uint64_t key = atomic_exchange(&index->head->changed[index->head->changed_words + nth], 0);
    uint32_t id = key ? index_find_key(index, key) : NO_ENTRY;
    if (id != NO_ENTRY) index_count(index, id, false);
}

void index_note_early_open(struct index *index, int folder_fd, const char *path)
{
    struct head *head = index->head;
    char absolute[PATH_MAX];
    uint64_t nth = head->early_opens++;
    bool is_url = *path != '/' && strstr(path, "://");
    if (nth >= head->changed_words || !(is_url || make_absolute(folder_fd, path, absolute))) return;
    if (!is_url) path = absolute;
    head->changed[head->changed_words + nth] = hash_text(path, strlen(path));
    if (index_is_complete(index)) count_early_open(index, nth); /* the agent may have been through them just now */
}
