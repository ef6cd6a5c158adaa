/* The way into the mirror for objects, whose bytes Python fetches. See remote_fetching.py. */
#include <stdlib.h>

#include "engine.h"

/* Returns NULL if the entry is not to be had. The caller frees the copy with remote_finish. */
INDEX_API struct copy *remote_claim(struct index *index, uint32_t id)
{
    struct copy *copy = malloc(sizeof *copy);
    if (copy && copy_claim(copy, index, id)) return copy;
    free(copy);
    return NULL;
}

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

/* Blocks while the cap on bytes is spent. */
INDEX_API enum state remote_append(struct copy *copy, struct meter *meter, const char *data, size_t length)
{
    meter_read(meter, length);
    return copy_write(copy, data, length, copy->end);
}

INDEX_API enum state remote_publish(struct copy *copy) { return copy_publish(copy); }

INDEX_API enum state remote_abandon(struct copy *copy, enum state why, unsigned error)
{
    return copy_abandon(copy, why, error);
}

INDEX_API void remote_finish(struct copy *copy) { free(copy); }
