/* Where a file's bytes come from: the node cache, else the pack, else the source. */
#include "cache.h"
#include "pack.h"

static enum state counted(enum state state, _Atomic int64_t *count)
{
    *count += state == READY;
    return state;
}

/* Publishes the object that cache_open gave: as a link if the two share a file system, or else as a copy. */
static enum state cache_fetch(struct worker *worker, struct copy *copy, const struct attributes *source, int fd,
                              const struct attributes *object)
{
    enum state state = copy_reserve(copy, source, space_for(object));
    if (state != READY) return state;
    if ((copy->linked = cache_link(worker->cache, copy, source))) return copy_publish(copy);
    if ((state = copy_open(copy)) != READY || (state = copy_contents(worker, copy, fd, object, NULL)) != READY) return state;
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}}); /* records the use, as a link would */
    return copy_publish(copy);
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
    if (!S_ISREG(source.mode) || is_too_large(worker->meter, copy, source.size)) return copy_abandon(copy, PLANNED, 0);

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
