/* Where a file's bytes come from: the node cache, else the pack, else the source. */
#include "cache.h"
#include "pack.h"

int inspect_afresh(struct worker *worker, uint32_t id, struct attributes *source)
{
    /* No open follows, which is when NFS would drop attributes that hide another node's write. Which file system it is
     * shows only in the answer, so the file before stands for it. */
    static _Atomic unsigned usual;
    const char *path = index_source_path(worker->index, id);
    bool watches = index_entry(worker->index, id)->check != CHECK_OPEN;
    int flags = coherent_stat(usual);
    meter_request(worker->meter);
    int error = inspect_source(worker->index, path, flags, watches, source);
    unsigned found = error ? 0 : file_system_of(worker->index, path, source->device);
    if (!error) usual = found;
    if (!flags && coherent_stat(found)) error = inspect_source(worker->index, path, AT_STATX_FORCE_SYNC, watches, source);
    return -error;
}

static enum state counted(enum state state, _Atomic int64_t *count)
{
    *count += state == READY;
    return state;
}

/* Returns PLANNED if the source must be read after all. */
static enum state copy_without_opening(struct worker *worker, struct copy *copy, const struct member *member)
{
    struct head *head = worker->index->head;
    const char *path = index_source_path(copy->index, copy->id);
    struct attributes source, object;
    enum match match = DIFFERENT;
    int error = member ? member_source(worker, copy->id, member, &source, &match) : inspect_afresh(worker, copy->id, &source);
    if (error) return copy_source_failed(copy, error);
    copy->unasked = match == UNASKED;
    if (!S_ISREG(source.mode) || source.size > worker->meter->size_limit) return copy_abandon(copy, PLANNED, 0);

    int fd = worker->cache ? cache_open(worker->cache, path, &source, &object) : -1;
    if (fd >= 0) {
        enum state state = counted(cache_fetch(worker, copy, &source, fd, &object), &head->from_cache);
        close(fd);
        return state == FAILED || state == CHANGED ? PLANNED : state;
    }
    if (match == DIFFERENT) {
        head->outdated_members += member && member->kind != TARRED_LINK && worker->from_queue;
        return copy_abandon(copy, PLANNED, 0);
    }
    /* Bytes that nothing has checked must not reach a later job that does check. */
    if (match != DECLARED_SAME || source.device == ABSENT_DEVICE) copy->cache = worker->cache;
    return counted(unpack_member(worker, copy, member, &source), &head->from_pack);
}

enum state copy_from_backend(struct worker *worker, uint32_t id)
{
    struct copy copy;
    const struct member *member = pack_member(worker, id);
    bool claimed = (member || worker->cache) && copy_claim(&copy, worker->index, id);
    enum state state = claimed ? copy_without_opening(worker, &copy, member) : PLANNED;
    if (state == READY && copy.entry->source.device != ABSENT_DEVICE && !copy.unasked)
        keep_from_purge(worker->index, id, &copy.entry->source);
    return state;
}

enum state stage_file(struct worker *worker, uint32_t id)
{
    struct entry *entry = index_entry(worker->index, id);
    struct copy copy;
    if (index_current(worker->index, id, NULL)) return READY;
    /* The shard is read while other threads wait for their stats, unless a cache or an outdated pack makes that needless. */
    bool outdated = worker->index->head->outdated_members > worker->index->head->from_pack;
    const struct member *member = worker->cache || outdated ? NULL : pack_member(worker, id);
    if (member && state_of(entry->status) == PLANNED) read_ahead(worker, member);
    /* A thread that serves a reader may hold the entry, and give it up again. */
    while ((worker->pack || worker->cache) && state_of(entry->status) == COPYING) usleep(1000);
    bool was_unsettled = state_of(entry->status) == UNSETTLED; /* and so is too young to be in a pack or the cache */
    if (!was_unsettled && copy_from_backend(worker, id) != PLANNED) return state_of(entry->status);
    /* A file that changes under the first try gets one more, with attributes that are surely fresh. */
    for (int tries = 0; tries < 2 && copy_claim(&copy, worker->index, id); tries++)
        if (copy_file(worker, &copy, tries ? AT_STATX_FORCE_SYNC : 0) != CHANGED) break;
    return state_of(entry->status);
}
