/* A pack, as the copier's threads see it. */
#ifndef STAGER_PACK_H
#define STAGER_PACK_H

#include <pthread.h>

#include "engine.h"

#define CHUNK_SIZE (4 << 20)
#define CHUNK_COUNT 16
#define BAD_DATA EBADMSG /* a shard is cut short, or fails a checksum */

enum kind { NOT_PACKED, PACKED, TARRED, TARRED_LINK };

/* One for each entry of the index. See docs/formats.md.
 * In a user's tar, mtime_ns and ctime_ns are the earliest and latest modification time that the member can stand for. */
struct member {
    uint64_t offset, inode;
    int64_t size, blocks, mtime_ns, ctime_ns;
    uint64_t folder_stamp;
    uint32_t kind, shard, checksum, path_checksum, first_extent, extent_count, mode, uid, gid, links;
};

/* A part of a sparse file that holds data. */
struct extent {
    int64_t offset, length;
};

/* Where a shard's bytes lie: in its own file, or somewhere in one that was broadcast. */
struct place {
    const char *path;
    int64_t start;
    bool local;
};

struct shard {
    _Atomic(const struct place *) place; /* NULL while it is on its way */
    int64_t size;
    int64_t mtime_ns; /* of a user's tar, whose offsets hold only while it stays as it was; otherwise 0 */
    _Atomic int32_t error;
    int32_t fd;
    uint32_t readers;
    const struct place *opened; /* what `fd` is open on, or NULL */
};

struct chunk {
    char *data;
    uint64_t key, used_at;
    int64_t length; /* or a negative errno */
    unsigned readers;
    bool loading;
};

struct pack {
    const struct member *members;
    const struct extent *extents;
    struct shard *shards;
    uint64_t member_count, extent_count, shard_count;

    pthread_mutex_t lock;
    pthread_cond_t loaded;
    uint64_t clock, farthest_key; /* of the chunks that were read ahead */
    unsigned open_shards;
    _Atomic uint32_t failed_shard; /* plus one */
    struct chunk chunks[CHUNK_COUNT];
    _Atomic uint64_t absent_folders[4096];
};

/* Some of a member's bytes, valid until piece_done. */
struct piece {
    const char *data;
    int64_t length; /* or a negative errno */
    struct chunk *chunk;
};

INDEX_API uint32_t pack_checksum(uint32_t so_far, const char *data, size_t length);

/* The next bytes at `offset`, at most `wanted`. With `read_around`, its neighbours' come in the same request. */
struct piece piece_read(struct worker *, uint32_t shard, int64_t offset, int64_t wanted, bool read_around);
void piece_done(struct pack *, struct piece);

/* Whether the member is best read along with its neighbours. */
bool reads_around(struct worker *, const struct member *);

/* Reads this member's chunk or one of the next few, unless other threads are at all of them. */
void read_ahead(struct worker *, const struct member *);

/* The entry's member, or NULL if the pack does not hold the file. */
const struct member *pack_member(struct worker *, uint32_t id);

/* Whether the member's bytes were read already, along with a neighbour's. */
bool is_buffered(struct pack *, const struct member *or_null);

/* How a member compares with its source. */
enum match {
    DIFFERENT,
    SAME,
    UNASKED, /* the file is declared unchanging, and its folder is as it was */
    DECLARED_SAME
};

/* Finds the attributes that the job is to see. Returns 0 or an errno value. */
int member_source(struct worker *, uint32_t id, const struct member *, struct attributes *, enum match *);

/* As copy_publish; PLANNED if the shard is damaged. */
enum state unpack_member(struct worker *, struct copy *, const struct member *, const struct attributes *source);

#endif
