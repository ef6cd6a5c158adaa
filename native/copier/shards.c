/* Reading shards: the threads share a few long chunks, so that one request serves many files. */
#include <stdlib.h>
#include <sys/mman.h>

#include "pack.h"

#define MOST_OPEN_SHARDS 64
#define CHUNKS_AHEAD 5

INDEX_API struct pack *pack_create(const struct member *members, uint64_t member_count, const struct extent *extents,
                                   uint64_t extent_count, struct shard *shards, uint64_t shard_count)
{
    struct pack *pack = calloc(1, sizeof *pack);
    char *memory = mmap(NULL, CHUNK_COUNT * CHUNK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!pack || memory == MAP_FAILED) return free(pack), NULL;
    madvise(memory, CHUNK_COUNT * CHUNK_SIZE, MADV_HUGEPAGE);
    *pack = (struct pack){.members = members, .extents = extents, .shards = shards,
                          .member_count = member_count, .extent_count = extent_count, .shard_count = shard_count};
    pthread_mutex_init(&pack->lock, NULL);
    pthread_cond_init(&pack->loaded, NULL);
    for (unsigned n = 0; n < CHUNK_COUNT; n++) pack->chunks[n].data = memory + n * CHUNK_SIZE;
    return pack;
}

INDEX_API uint32_t pack_failed_shard(struct pack *pack) { return pack->failed_shard; }

static void close_unused_shards(struct pack *pack)
{
    for (struct shard *shard = pack->shards; shard < pack->shards + pack->shard_count; shard++) {
        if (!shard->opened || shard->readers) continue;
        close(shard->fd);
        shard->opened = NULL;
        pack->open_shards--;
    }
}

/* Frees the chunks' memory, and closes the shards so that a deleted broadcast file frees its disk space. */
INDEX_API void pack_rest(struct pack *pack)
{
    pthread_mutex_lock(&pack->lock);
    close_unused_shards(pack);
    pack->farthest_key = 0;
    for (struct chunk *chunk = pack->chunks; chunk < pack->chunks + CHUNK_COUNT; chunk++) {
        if (chunk->readers) continue;
        madvise(chunk->data, CHUNK_SIZE, MADV_DONTNEED);
        chunk->key = chunk->used_at = 0;
    }
    pthread_mutex_unlock(&pack->lock);
}

/* Returns 0 or a negative errno, and counts the caller as a reader either way. */
static int open_shard(struct worker *worker, struct shard *shard)
{
    struct pack *pack = worker->pack;
    while (!shard->place) usleep(20000);
    pthread_mutex_lock(&pack->lock);
    shard->readers++;
    while (shard->opened && shard->fd < 0) pthread_cond_wait(&pack->loaded, &pack->lock);
    int error = 0;
    if (!shard->opened) {
        if (pack->open_shards >= MOST_OPEN_SHARDS) close_unused_shards(pack);
        shard->opened = shard->place;
        shard->fd = -1;
        pthread_mutex_unlock(&pack->lock);
        int fd = KERNEL(openat, AT_FDCWD, shard->opened->path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        worker->meter->files_opened++;
        /* The page cache would copy each byte once more, and hold the data set twice in the job's memory. */
        if (fd >= 0 && !shard->opened->local) fcntl(fd, F_SETFL, O_DIRECT);
        pthread_mutex_lock(&pack->lock);
        shard->fd = fd;
        if (fd < 0) shard->opened = NULL, error = fd;
        else pack->open_shards++;
        pthread_cond_broadcast(&pack->loaded);
    }
    pthread_mutex_unlock(&pack->lock);
    return error;
}

static bool has_changed(const struct shard *shard)
{
    struct attributes now;
    return shard->mtime_ns && (read_attributes(shard->fd, "", AT_EMPTY_PATH, &now) || now.size != shard->size ||
                               (now.mtime_ns ? now.mtime_ns : -1) != shard->mtime_ns);
}

static long read_blocks(int fd, char *buffer, int64_t length, int64_t offset)
{
    long got = KERNEL(pread64, fd, buffer, length, offset);
    /* Some file systems take O_DIRECT and then want larger blocks. */
    return got == -EINVAL && !fcntl(fd, F_SETFL, 0) ? KERNEL(pread64, fd, buffer, length, offset) : got;
}

/* Returns how much there was, or a negative errno. */
static int64_t read_shard(struct worker *worker, struct shard *shard, char *buffer, int64_t offset, int64_t length)
{
    if (shard->error == ENOENT || shard->error == EACCES) return -shard->error;
    if (length > shard->size - offset) length = shard->size - offset;
    int64_t filled = open_shard(worker, shard), whole_blocks = (length + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (!filled && length > 0 && !shard->opened->local) meter_read(worker->meter, length);
    while (filled >= 0 && filled < length) {
        long got = read_blocks(shard->fd, buffer + filled, whole_blocks - filled, shard->opened->start + offset + filled);
        if (!got) break;
        filled = got < 0 ? got : filled + got;
    }
    if (filled > 0 && has_changed(shard)) filled = -BAD_DATA;
    pthread_mutex_lock(&worker->pack->lock);
    shard->readers--;
    pthread_mutex_unlock(&worker->pack->lock);
    return filled;
}

static uint64_t chunk_key(uint32_t shard, int64_t offset) { return (shard + 1ull) << 32 | offset / CHUNK_SIZE; }

static struct chunk *find_chunk(struct pack *pack, uint64_t key)
{
    for (struct chunk *chunk = pack->chunks; chunk < pack->chunks + CHUNK_COUNT; chunk++)
        if (chunk->key == key) return chunk;
    return NULL;
}

static struct chunk *least_used_chunk(struct pack *pack)
{
    struct chunk *least = NULL;
    for (struct chunk *chunk = pack->chunks; chunk < pack->chunks + CHUNK_COUNT; chunk++)
        if (!chunk->readers && (!least || chunk->used_at < least->used_at)) least = chunk;
    return least;
}

/* Far behind the chunks that were read ahead, and so no straggler's. */
static bool begins_new_pass(struct pack *pack, uint64_t key)
{
    return pack->farthest_key > key + 4 * CHUNK_COUNT && pack->farthest_key >> 32 != (key >> 32) + 1;
}

static struct chunk *hold_chunk(struct worker *worker, uint32_t shard, int64_t offset, bool may_load)
{
    struct pack *pack = worker->pack;
    uint64_t key = chunk_key(shard, offset);
    pthread_mutex_lock(&pack->lock);
    /* A thread that was kept waiting for a core must not read a whole chunk again for its one file. */
    if (key + CHUNKS_AHEAD + 1 < pack->farthest_key && !begins_new_pass(pack, key)) may_load = false;
    struct chunk *found = find_chunk(pack, key), *chunk = found || !may_load ? found : least_used_chunk(pack);
    if (chunk) {
        chunk->readers++;
        chunk->used_at = ++pack->clock;
    }
    if (chunk && !found) {
        chunk->key = key;
        chunk->loading = true;
        pthread_mutex_unlock(&pack->lock);
        int64_t length = read_shard(worker, &pack->shards[shard], chunk->data, offset - offset % CHUNK_SIZE, CHUNK_SIZE);
        pthread_mutex_lock(&pack->lock);
        chunk->length = length;
        chunk->loading = false;
        pthread_cond_broadcast(&pack->loaded);
    }
    while (chunk && chunk->loading) pthread_cond_wait(&pack->loaded, &pack->lock);
    pthread_mutex_unlock(&pack->lock);
    return chunk;
}

struct piece piece_read(struct worker *worker, uint32_t shard, int64_t offset, int64_t wanted, bool read_around)
{
    struct chunk *chunk = hold_chunk(worker, shard, offset, read_around);
    int64_t before = offset % (chunk ? CHUNK_SIZE : ALIGNMENT);
    int64_t alone = wanted < BUFFER_SIZE - before ? before + wanted : BUFFER_SIZE;
    int64_t got = chunk ? chunk->length
                        : read_shard(worker, &worker->pack->shards[shard], worker->buffer, offset - before, alone);
    int64_t length = got < 0 ? got : got <= before ? -BAD_DATA : got - before < wanted ? got - before : wanted;
    return (struct piece){(chunk ? chunk->data : worker->buffer) + before, length, chunk};
}

void piece_done(struct pack *pack, struct piece piece)
{
    if (!piece.chunk) return;
    pthread_mutex_lock(&pack->lock);
    piece.chunk->readers--;
    pthread_mutex_unlock(&pack->lock);
}

bool reads_around(struct worker *worker, const struct member *member)
{
    return worker->in_sequence && member->size < BUFFER_SIZE / 2;
}

void read_ahead(struct worker *worker, const struct member *member)
{
    struct pack *pack = worker->pack;
    if (!reads_around(worker, member)) return;
    uint64_t key = chunk_key(member->shard, member->offset);
    pthread_mutex_lock(&pack->lock);
    uint64_t next = pack->farthest_key < key || begins_new_pass(pack, key) ? key : pack->farthest_key + 1;
    int64_t offset = (int64_t)(uint32_t)next * CHUNK_SIZE;
    bool wanted = next <= key + CHUNKS_AHEAD && offset < pack->shards[member->shard].size;
    if (wanted) pack->farthest_key = next;
    pthread_mutex_unlock(&pack->lock);
    if (wanted) piece_done(pack, (struct piece){.chunk = hold_chunk(worker, member->shard, offset, true)});
}

bool is_buffered(struct pack *pack, const struct member *member)
{
    if (!member) return false;
    pthread_mutex_lock(&pack->lock);
    bool found = find_chunk(pack, chunk_key(member->shard, member->offset));
    pthread_mutex_unlock(&pack->lock);
    return found;
}
