/* Invalidating copies.
 *
 * The job notes a change in `changed` and then looks in `by_inode`; the copier enters a file in `by_inode` and
 * then looks in `changed`. So whichever comes second sees the other.
 */
#include "table.h"

#define LONGEST_CLOSE_MS 10000
#define DEAD_AGENT_SECONDS 5

static void release_entry(struct entry *entry, enum state next)
{
    uint32_t status = entry->status, wanted;
    do wanted = (status & ~(STATE_MASK | SPOILT)) | (status & SPOILT ? INVALIDATED : next);
    while (!atomic_compare_exchange_weak(&entry->status, &status, wanted));
}

/* A path that the resolver gave out must go on working, so it becomes a link to the source.
 * No link leads to an object, so its old copy stays until a new one takes its place. */
static OWN_FRAME bool replace_with_link(struct index *index, uint32_t id, const char *copy)
{
    if (is_object(index, id)) return true;
    char link[PATH_MAX];
    incoming_path(index, id, link);
    return !KERNEL(symlinkat, index_source_path(index, id), AT_FDCWD, link) &&
           !KERNEL(renameat2, AT_FDCWD, link, AT_FDCWD, copy, 0);
}

void release_copy(struct index *index, uint32_t id, enum state next)
{
    struct entry *entry = index_entry(index, id);
    struct tier *tier = &index->head->tiers[entry->tier % MAX_TIERS];
    int64_t charged = atomic_exchange(&entry->charged, 0);
    tier->bytes -= charged;
    tier->inodes -= charged != 0;
    release_entry(entry, next);
}

/* A copy that is still open keeps a name, by which it can be refreshed, and stays charged, as it still takes space. */
static OWN_FRAME bool keep_if_open(struct index *index, uint32_t id, const char *copy)
{
    char held[PATH_MAX];
    held_path(index, id, held);
    return copy_is_open(index, copy) && !KERNEL(linkat, AT_FDCWD, copy, AT_FDCWD, held, 0);
}

OWN_FRAME void discard_copy(struct index *index, uint32_t id, enum state next)
{
    struct entry *entry = index_entry(index, id);
    char copy[PATH_MAX];
    if (entry->charged && index_copy_path(index, id, copy)) {
        if (state_of(entry->status) == REMOVING && keep_if_open(index, id, copy)) {
            entry->status |= HELD;
            note_opened(index, id);
        }
        if (!(entry->status & PINNED && replace_with_link(index, id, copy))) KERNEL(unlinkat, AT_FDCWD, copy, 0);
    }
    if (entry->status & HELD) release_entry(entry, next == PLANNED ? NO_SPACE : next);
    else release_copy(index, id, next);
}

bool invalidate_copy(struct index *index, uint32_t id, uint32_t status, enum state next)
{
    struct entry *entry = index_entry(index, id);
    for (uint32_t now = status; !atomic_compare_exchange_weak(&entry->status, &now, (now & ~STATE_MASK) | REMOVING);)
        if (!is_same_copy(now, status) || (next == PLANNED && now & PINNED)) return false;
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

/* Frees a copy's space for another. A copy that is open, or whose path the resolver gave out, stays. */
INDEX_API bool index_evict(struct index *index, uint32_t id)
{
    struct entry *entry = index_entry(index, id);
    uint32_t status = entry->status;
    char copy[PATH_MAX];
    if (state_of(status) != READY || status & PINNED || (index_copy_path(index, id, copy) && copy_is_open(index, copy)) ||
        !invalidate_copy(index, id, status, PLANNED))
        return false;
    remove_emptied_folders(index, id, &index->head->tiers[entry->tier % MAX_TIERS]);
    return true;
}

void mark_written(struct index *index, uint32_t id)
{
    struct entry *entry = index_entry(index, id);
    /* A second writer must not go ahead while the first has yet to tell the readers. */
    if (atomic_fetch_or(&entry->status, WRITTEN) & TOLD) return;
    entry->due_ns = 0;
    index->head->rewrites++;
    entry->status |= TOLD;
}

void lose_copy(struct index *index, uint32_t id, uint32_t status, int error)
{
    if (state_of(status) != READY) return;
    index_entry(index, id)->error = error | SCRATCH_ERROR;
    invalidate_copy(index, id, status, LOST);
}

void index_copy_failed(struct index *index, uint32_t id, int error)
{
    lose_copy(index, id, index_entry(index, id)->status, error);
    mark_written(index, id);
}

static void invalidate_entry(struct index *index, uint32_t id, bool in_place)
{
    struct entry *entry = index_entry(index, id);
    for (bool done = false; !done;) {
        uint32_t status = entry->status;
        enum state state = state_of(status);
        uint32_t next = state == COPYING || state == REMOVING ? status | SPOILT : (status & ~STATE_MASK) | INVALIDATED;
        done = state == READY ? invalidate_copy(index, id, status, INVALIDATED)
                              : atomic_compare_exchange_strong(&entry->status, &status, next);
    }
    if (in_place) mark_written(index, id);
}

uint32_t index_next_entry_of(struct index *index, uint64_t device, uint64_t inode, uint64_t *probe)
{
    if (!index_has_table(index)) return NO_ENTRY;
    struct table table = table_in(index->whole);
    while (*probe < table.slot_count) {
        uint32_t id = table.by_inode[(hash_file(device, inode) + (*probe)++) & (table.slot_count - 1)] - 1;
        if (id >= index->head->entry_count) break;
        const struct attributes *source = &table.entries[id].source;
        if (__atomic_load_n(&source->device, __ATOMIC_RELAXED) == device && __atomic_load_n(&source->inode, __ATOMIC_RELAXED) == inode)
            return id;
    }
    return NO_ENTRY;
}

uint32_t entry_with_copy(struct index *index, uint64_t device, uint64_t inode)
{
    uint32_t best = NO_ENTRY;
    uint64_t probe = 0;
    for (uint32_t id; (id = index_next_entry_of(index, device, inode, &probe)) != NO_ENTRY;) {
        enum state state = state_of(index_entry(index, id)->status);
        if (state == READY) return id;
        if (best == NO_ENTRY && state != OTHER_NAME) best = id;
    }
    return best;
}

void index_file_changes(struct index *index, uint64_t device, uint64_t inode, bool in_place)
{
    if (!index->head) return;
    index->head->job_changes |= in_place ? CHANGED_BYTES : CHANGED_NAMES;
    if (!set_probe(index->head->changed, index->head->changed_words, hash_file(device, inode), true))
        index->head->changed_is_full = true;
    uint64_t probe = 0;
    for (uint32_t id; (id = index_next_entry_of(index, device, inode, &probe)) != NO_ENTRY;) invalidate_entry(index, id, in_place);
}

void index_file_is_locked(struct index *index, uint64_t device, uint64_t inode)
{
    uint64_t probe = 0;
    for (uint32_t id; (id = index_next_entry_of(index, device, inode, &probe)) != NO_ENTRY;)
        index_entry(index, id)->status |= RECORD_LOCKED;
    index_file_changes(index, device, inode, true);
}

bool index_was_copied(struct index *index, uint64_t device, uint64_t inode)
{
    uint64_t probe = 0;
    for (uint32_t id; (id = index_next_entry_of(index, device, inode, &probe)) != NO_ENTRY;)
        if (index_entry(index, id)->checked && !(index_entry(index, id)->status & GONE)) return true;
    return false;
}

bool index_mark_gone(struct index *index, uint64_t device, uint64_t inode, bool gone)
{
    bool changed = false;
    uint64_t probe = 0;
    for (uint32_t id; (id = index_next_entry_of(index, device, inode, &probe)) != NO_ENTRY;) {
        _Atomic uint32_t *status = &index_entry(index, id)->status;
        changed |= gone ? !(atomic_fetch_or(status, GONE) & GONE) : atomic_fetch_and(status, ~GONE) & GONE;
    }
    return changed;
}

void index_await_close(struct index *index, uint64_t device, uint64_t inode)
{
    struct agent_status *agent = &index->head->agent;
    uint64_t probe = 0;
    for (uint32_t id; (id = index_next_entry_of(index, device, inode, &probe)) != NO_ENTRY;) {
        const struct entry *entry = index_entry(index, id);
        for (int waited_ms = 0; entry->source_users > 0 && !(entry->file_system & FS_LOCAL); waited_ms++) {
            int64_t now = clock_ns(CLOCK_REALTIME) / SECOND;
            if (waited_ms == LONGEST_CLOSE_MS || now - agent->heartbeat > DEAD_AGENT_SECONDS) return;
            agent->hurry_until = now + 1;
            sleep_ms(1);
        }
    }
}

static bool track_source(struct index *index, uint32_t id)
{
    struct table table = table_in(index->whole);
    uint64_t hash = hash_file(table.entries[id].source.device, table.entries[id].source.inode);
    for (uint64_t probe = 0; probe < table.slot_count; probe++) {
        uint32_t found = 0;
        if (atomic_compare_exchange_strong(&table.by_inode[(hash + probe) & (table.slot_count - 1)], &found, id + 1) ||
            found == id + 1)
            return !set_probe(index->head->changed, index->head->changed_words, hash, false);
    }
    return false;
}

/* A search by inode reads the identity of any entry that it passes, also of one that is being copied again. */
void set_source(struct entry *entry, const struct attributes *source)
{
    size_t identity = offsetof(struct attributes, size);
    __atomic_store_n(&entry->source.device, source->device, __ATOMIC_RELAXED);
    __atomic_store_n(&entry->source.inode, source->inode, __ATOMIC_RELAXED);
    memcpy((char *)&entry->source + identity, (const char *)source + identity, sizeof *source - identity);
}

enum state adopt_source(struct index *index, uint32_t id, const struct attributes *source)
{
    struct entry *entry = index_entry(index, id);
    const char *path = index_source_path(index, id);
    if (entry->status & SPOILT) return INVALIDATED;
    set_source(entry, source);
    entry->refreshed = version_hash(VERSION_OF(source));
    if (source->device != ABSENT_DEVICE && !is_object(index, id)) {
        entry->file_system = file_system_of(index, path, source->device);
        entry->birth = entry->check == CHECK_NEVER ? 0 : birth_of(AT_FDCWD, path, source, entry->file_system);
    }
    if (!track_source(index, id)) return INVALIDATED;
    /* A full set may lack this file or its folders, so only the source can say whether the job has changed them. */
    if (index->head->changed_is_full || index->head->watched_is_full) entry->check = CHECK_OPEN;
    return READY;
}
