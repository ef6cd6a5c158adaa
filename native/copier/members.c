/* Whether a pack's member may stand for its source, and its way into the mirror. */
#include "pack.h"

const struct member *pack_member(struct worker *worker, uint32_t id)
{
    struct pack *pack = worker->pack;
    if (!pack || id >= pack->member_count) return NULL;
    const struct member *member = &pack->members[id];
    const char *path = index_source_path(worker->index, id);
    /* The path's checksum tells if the pack was made anew since the job read its manifest. */
    bool sound = member->kind != NOT_PACKED && *path == '/' && strlen(path) < PATH_MAX &&
                 member->path_checksum == pack_checksum(0, path, strlen(path)) && member->shard < pack->shard_count &&
                 (uint64_t)member->size < INT64_MAX / 2 && (uint64_t)member->blocks < INT64_MAX / 1024 &&
                 member->offset < INT64_MAX / 2 && pack->shards[member->shard].size >= 0 &&
                 (uint64_t)member->first_extent + member->extent_count <= pack->extent_count;
    return sound ? member : NULL;
}

static struct attributes as_packed(const struct member *member, uint64_t device, uint64_t inode, uint32_t block_size)
{
    return (struct attributes){
        .device = device,
        .inode = inode,
        .size = member->size,
        .blocks = member->blocks,
        .atime_ns = member->mtime_ns,
        .mtime_ns = member->mtime_ns,
        .ctime_ns = member->ctime_ns,
        .mode = S_IFREG | (member->mode & 07777),
        .uid = member->uid,
        .gid = member->gid,
        .links = member->links,
        .block_size = block_size,
    };
}

static int inspect_folder(struct worker *worker, const char *path, struct attributes *folder)
{
    size_t length = base_name(path) - path - 1;
    uint64_t key = hash_text(path, length) ^ mix(worker->index->head->generation);
    _Atomic uint64_t *absent = &worker->pack->absent_folders[key % COUNT(worker->pack->absent_folders)];
    if (*absent == key) return ENOENT;
    char name[length + 2];
    *(char *)mempcpy(name, path, length ? length : 1) = 0;
    if (!length) return -read_attributes(AT_FDCWD, name, 0, folder);
    int error = -inspect_source(worker->index, name, 0, true, folder);
    if (error == ENOENT) *absent = key;
    return error;
}

static bool may_read(const char *path, const struct attributes *source)
{
    return source->mode & (source->uid == geteuid() ? S_IRUSR : S_IROTH) || !faccessat(AT_FDCWD, path, R_OK, AT_EACCESS);
}

static bool is_unchanged(const struct pack *pack, const struct member *member, const struct attributes *source)
{
    if (member->kind == PACKED) return same_version(VERSION_OF(member), VERSION_OF(source));
    /* A tar keeps a rounded time, so its member has the earliest and the latest that it can stand for. */
    return member->mtime_ns <= source->mtime_ns && source->mtime_ns <= member->ctime_ns &&
           unchanged_since(VERSION_OF(source), pack->shards[member->shard].mtime_ns);
}

int member_source(struct worker *worker, uint32_t id, const struct member *member, struct attributes *source,
                  enum match *match)
{
    struct head *head = worker->index->head;
    const char *path = index_source_path(worker->index, id);
    struct attributes folder;
    bool unchanging = index_entry(worker->index, id)->check == CHECK_NEVER;
    int error = unchanging ? inspect_folder(worker, path, &folder) : 0;
    /* The job's own writes are known by inode. While no name in a folder has changed, its files have kept theirs. */
    if (unchanging && !error && member->folder_stamp && member->folder_stamp == (folder.inode ^ folder.ctime_ns)) {
        *source = as_packed(member, folder.device, member->inode, folder.block_size);
        *match = UNASKED;
        return 0;
    }
    if (!error) error = inspect_afresh(worker, id, source);

    /* Once the job has moved or removed something, what differs from the pack may be its own doing. */
    bool immutable = head->check == CHECK_NEVER && !head->folder_moves && !(head->job_changes & CHANGED_NAMES);
    *match = DECLARED_SAME;
    if (error == ENOENT && immutable) {
        *source = as_packed(member, ABSENT_DEVICE, id + 1, 4096);
        return 0;
    }
    if (error) return error;
    if (member->kind == TARRED_LINK || source->size != member->size || !may_read(path, source)) *match = DIFFERENT;
    else if (is_unchanged(worker->pack, member, source)) *match = SAME;
    else if (!immutable) *match = DIFFERENT;
    return 0;
}

static enum state shard_failed(struct pack *pack, struct copy *copy, const struct member *member, int error)
{
    pack->shards[member->shard].error = error;
    pack->failed_shard = member->shard + 1;
    return copy_abandon(copy, PLANNED, 0);
}

enum state unpack_member(struct worker *worker, struct copy *copy, const struct member *member,
                         const struct attributes *source)
{
    struct pack *pack = worker->pack;
    struct extent whole = {0, member->size};
    const struct extent *extents = member->extent_count ? pack->extents + member->first_extent : &whole;
    bool sparse = looks_sparse(source), read_around = reads_around(worker, member);
    enum state state = copy_create(copy, source, space_for(source));
    uint32_t checksum = 0;
    int64_t at = member->offset;
    for (uint32_t n = 0; n < (member->extent_count ? member->extent_count : 1) && state == READY; n++) {
        int64_t offset = extents[n].offset, left = extents[n].length;
        if (offset < 0 || left < 0 || left > member->size - offset) return shard_failed(pack, copy, member, BAD_DATA);
        while (left && state == READY) {
            struct piece piece = piece_read(worker, member->shard, at, left, read_around);
            if (piece.length > 0) {
                if (member->kind == PACKED) checksum = pack_checksum(checksum, piece.data, piece.length);
                state = (sparse ? copy_write_sparsely : copy_write)(copy, piece.data, piece.length, offset);
            }
            piece_done(pack, piece);
            if (piece.length < 0) return shard_failed(pack, copy, member, -piece.length);
            at += piece.length, offset += piece.length, left -= piece.length;
        }
    }
    if (state != READY) return state;
    if (checksum != member->checksum) return shard_failed(pack, copy, member, BAD_DATA);
    state = copy_publish(copy);
    if (state == READY && worker->cache) read_ahead(worker, member);
    return state;
}
