/* Taking copies out of use.
 *
 * The job notes a change in `changed` and then looks in `by_inode`; the copier enters a file in `by_inode` and
 * then looks in `changed`. So whichever comes second sees the other.
 */
#include "table.h"

static void let_go(struct entry *entry, enum state next)
{
    uint32_t status = entry->status, wanted;
    do wanted = (status & ~(STATE_MASK | SPOILT)) | (status & SPOILT ? WITHDRAWN : next);
    while (!atomic_compare_exchange_weak(&entry->status, &status, wanted));
}

/* A path that the resolver gave out must go on working, so it becomes a link to the source.
 * No link leads to an object, so its old copy stays until a new one takes its place. */
static bool replace_with_link(struct index *index, uint32_t id, const char *copy)
{
    if (is_object(index, id)) return true;
    char link[PATH_MAX];
    incoming_path(index, id, link);
    return !KERNEL(symlinkat, index_source_path(index, id), AT_FDCWD, link) &&
           !KERNEL(renameat2, AT_FDCWD, link, AT_FDCWD, copy, 0);
}

void discard_copy(struct index *index, uint32_t id, enum state next)
{
    struct entry *entry = index_entry(index, id);
    char copy[PATH_MAX];
    int64_t charged = atomic_exchange(&entry->charged, 0);
    if (charged) {
        if (index_copy_path(index, id, copy) && !(entry->status & PINNED && replace_with_link(index, id, copy)))
            KERNEL(unlinkat, AT_FDCWD, copy, 0);
        struct tier *tier = &index->head->tiers[entry->tier % MAX_TIERS];
        tier->bytes -= charged;
        tier->inodes--;
    }
    let_go(entry, next);
}

bool retire_copy(struct index *index, uint32_t id, uint32_t status, enum state next)
{
    struct entry *entry = index_entry(index, id);
    if (!atomic_compare_exchange_strong(&entry->status, &status, (status & ~STATE_MASK) | REMOVING)) return false;
    index->head->ready_files--;
    index->head->ready_bytes -= entry->source.size;
    discard_copy(index, id, next);
    return true;
}

/* While folders take little of the budget, it is cheaper to keep them for the next copies. */
static bool folders_weigh(const struct head *head, const struct tier *tier)
{
    int64_t folders = -head->ready_files;
    for (unsigned each = 0; each < head->tier_count && each < MAX_TIERS; each++) folders += head->tiers[each].inodes;
    return folders > tier->inode_limit / 16 || folders * tier->block_size > tier->byte_limit / 16;
}

static void remove_emptied_folders(struct index *index, uint32_t id, struct tier *tier)
{
    char path[PATH_MAX];
    if (!folders_weigh(index->head, tier) || !index_copy_path(index, id, path)) return;
    const char *top = strchr(path + strlen(tier->folder) + 1, '/');
    for (char *slash; top && (slash = strrchr(path, '/')) > top;) {
        *slash = 0;
        if (KERNEL(unlinkat, AT_FDCWD, path, AT_REMOVEDIR)) return;
        tier->bytes -= tier->block_size;
        tier->inodes--;
    }
}

/* Frees a copy's room for another, unless its path was given out. */
INDEX_API bool index_evict(struct index *index, uint32_t id)
{
    struct entry *entry = index_entry(index, id);
    uint32_t status = entry->status;
    if (state_of(status) != READY || status & PINNED || !retire_copy(index, id, status, PLANNED)) return false;
    remove_emptied_folders(index, id, &index->head->tiers[entry->tier % MAX_TIERS]);
    return true;
}

static void withdraw(struct index *index, uint32_t id, bool in_place)
{
    struct entry *entry = index_entry(index, id);
    /* A second writer must not go ahead while the first has yet to tell the readers. */
    if (in_place && !(atomic_fetch_or(&entry->status, WRITTEN) & TOLD)) {
        index->head->rewrites++;
        entry->status |= TOLD;
    }
    for (bool done = false; !done;) {
        uint32_t status = entry->status;
        enum state state = state_of(status);
        uint32_t next = state == COPYING || state == REMOVING ? status | SPOILT : (status & ~STATE_MASK) | WITHDRAWN;
        done = state == READY ? retire_copy(index, id, status, WITHDRAWN)
                              : atomic_compare_exchange_strong(&entry->status, &status, next);
    }
}

/* A file has an entry for each planned name. Start with `probe` at 0. */
static uint32_t next_entry_of(struct index *index, uint64_t device, uint64_t inode, uint64_t *probe)
{
    if (!index_has_table(index)) return NO_ENTRY;
    struct table table = table_in(index->whole);
    while (*probe < table.slot_count) {
        uint32_t id = table.by_inode[(hash_file(device, inode) + (*probe)++) & (table.slot_count - 1)] - 1;
        if (id >= index->head->entry_count) break;
        if (table.entries[id].source.device == device && table.entries[id].source.inode == inode) return id;
    }
    return NO_ENTRY;
}

void index_file_changes(struct index *index, uint64_t device, uint64_t inode, bool in_place)
{
    if (!index->head) return;
    index->head->job_changes |= in_place ? CHANGED_BYTES : CHANGED_NAMES;
    uint64_t hash = hash_file(device, inode);
    bloom_add(index->head->changed, index->head->changed_words, hash);
    uint64_t probe = 0;
    for (uint32_t id; (id = next_entry_of(index, device, inode, &probe)) != NO_ENTRY;) withdraw(index, id, in_place);
}

bool index_was_copied(struct index *index, uint64_t device, uint64_t inode)
{
    uint64_t probe = 0;
    for (uint32_t id; (id = next_entry_of(index, device, inode, &probe)) != NO_ENTRY;)
        if (index_entry(index, id)->checked && !(index_entry(index, id)->status & GONE)) return true;
    return false;
}

bool index_mark_gone(struct index *index, uint64_t device, uint64_t inode, bool gone)
{
    bool changed = false;
    uint64_t probe = 0;
    for (uint32_t id; (id = next_entry_of(index, device, inode, &probe)) != NO_ENTRY;) {
        _Atomic uint32_t *status = &index_entry(index, id)->status;
        changed |= gone ? !(atomic_fetch_or(status, GONE) & GONE) : atomic_fetch_and(status, ~GONE) & GONE;
    }
    return changed;
}

static bool track_source(struct index *index, uint32_t id)
{
    struct table table = table_in(index->whole);
    uint64_t hash = hash_file(table.entries[id].source.device, table.entries[id].source.inode);
    for (uint64_t probe = 0; probe < table.slot_count; probe++) {
        uint32_t found = 0;
        if (atomic_compare_exchange_strong(&table.by_inode[(hash + probe) & (table.slot_count - 1)], &found, id + 1) ||
            found == id + 1)
            return !bloom_has(index->head->changed, index->head->changed_words, hash);
    }
    return false;
}

/* A descriptor on an earlier copy finds its source by the entry's attributes. So they give way only to what was
 * changed from outside the job, in an earlier step. */
enum state adopt_source(struct index *index, uint32_t id, const struct attributes *source, uint32_t epoch)
{
    struct entry *entry = index_entry(index, id);
    struct attributes *known = &entry->source;
    if (entry->status & SPOILT) return WITHDRAWN;
    if (!entry->checked || !same_contents(known, source) || known->is_symlink != source->is_symlink) {
        bool is_another_file = known->device != source->device || known->inode != source->inode;
        if (entry->checked && is_another_file && index->head->folder_moves) return WITHDRAWN;
        if (entry->checked == epoch && !is_object(index, id)) return CHANGED;
        *known = *source;
    }
    return track_source(index, id) ? READY : WITHDRAWN;
}
