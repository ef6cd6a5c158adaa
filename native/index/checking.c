/* Comparing a copy's version with its source's. */
#include "table.h"

bool matches_source(struct index *index, uint32_t id, uint32_t status)
{
    struct entry *entry = index_entry(index, id);
    struct attributes copied = entry->source, now;
    uint32_t generation = index->head->generation;
    int64_t started = clock_ns(CLOCK_MONOTONIC);
    int error = inspect_source(index, index_source_path(index, id), coherent_stat(entry->file_system),
                               entry->check != CHECK_OPEN, &now);
    if (error || copied.device != now.device || !same_version(VERSION_OF(&copied), VERSION_OF(&now)) ||
        copied.is_symlink != now.is_symlink) {
        invalidate_copy(index, id, status, CHANGED);
        return false;
    }
    if (index->head->watched_is_full) entry->check = CHECK_OPEN; /* a folder on its path may be new, and unwatched */
    entry->checked = generation;
    entry->due_ns = started + CHECK_INTERVAL_NS;
    keep_from_purge(index, id, &now);
    return true;
}
