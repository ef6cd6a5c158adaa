/* The way into the mirror for objects, whose bytes Python fetches. See transfer/downloads.py. */
#include "engine.h"

INDEX_API enum state remote_create(struct copy *copy, struct meter *meter, uint32_t settings_digest, int64_t size,
                                   int64_t tag, int64_t mtime_ns)
{
    meter->files_opened++;
    if (size > meter->size_limit) return copy_abandon(copy, TOO_LARGE, 0);
    const char *url = index_source_path(copy->index, copy->id);
    struct attributes source = {
        .device = OBJECT_DEVICE,
        .inode = hash_text(url, strlen(url)),
        .size = size,
        .mtime_ns = mtime_ns,
        .ctime_ns = tag,
        .mode = S_IFREG | 0400,
        .uid = settings_digest,
    };
    return copy_create(copy, &source, size);
}

/* Adds to the time that readers have waited for checks. It is in C because the job's processes add at once. */
INDEX_API void index_count_slow_check(struct index *index, uint32_t id, int64_t ns)
{
    index->head->check_ns += ns;
    index->head->slow_checks++;
    index->head->slowly_checked = id;
}

/* Blocks while the cap on bytes is spent. */
INDEX_API enum state remote_append(struct copy *copy, struct meter *meter, const char *data, size_t length)
{
    meter_read(meter, length);
    return copy_write(copy, data, length, copy->end);
}
