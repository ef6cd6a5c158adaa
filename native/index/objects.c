/* Entries whose source is a URL. Only Python can ask their store, so it reports here. */
#include "table.h"

INDEX_API bool index_has_objects(struct index *index)
{
    for (uint32_t id = 0; index_has_table(index) && id < index->head->entry_count; id++)
        if (is_object(index, id)) return true;
    return false;
}

/* `status` and `generation` are from before the store was asked: its answer says nothing of a later copy or step. */
INDEX_API void index_object_seen(struct index *index, uint32_t id, uint32_t status, uint32_t generation, int64_t size,
                                 int64_t tag)
{
    struct entry *entry = index_entry(index, id);
    uint32_t now = entry->status;
    if (state_of(now) != READY || !is_same_copy(now, status)) return;
    struct version seen = {entry->source.inode, size, entry->source.mtime_ns, tag};
    if (!same_version(VERSION_OF(&entry->source), seen)) invalidate_copy(index, id, now, CHANGED);
    else if (generation == index->head->generation) entry->checked = generation;
}

INDEX_API void index_object_changes(struct index *index, const char *url)
{
    index_file_changes(index, OBJECT_DEVICE, hash_text(url, strlen(url)), false);
}
