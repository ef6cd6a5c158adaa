/* libFuzzer target: damages a pack's index, and unpacks it as the copier does. Run it in an empty folder.
 * The input is a list of changes, each a byte of place and one of value. */
#include <stdlib.h>

#include "pack.h"

int index_create(const char *, enum check, uint64_t, const struct tier *, uint32_t);
int index_publish(struct index *, const char *, uint64_t, const int64_t *, uint32_t, uint32_t, const char *, uint32_t, uint64_t);
struct pack *pack_create(const struct member *, uint64_t, const struct extent *, uint64_t, struct shard *, uint64_t);
void pack_rest(struct pack *);

static const char names[] = "/absent/a\0/absent/b", contents[] = "0123456789";
static struct { struct member members[2]; struct extent extents[2]; int64_t shard_size; } stored;
static struct shard shard;
static struct meter meter = {.size_limit = INT64_MAX};
static struct worker worker = {.meter = &meter};

static void set_up(void)
{
    int fd = open("shard", O_WRONLY | O_CREAT, 0600);
    if (write(fd, contents, 10) != 10 || close(fd)) abort();
    mkdir("scratch", 0700);
    mkdir("scratch/incoming", 0700);
    worker.buffer = aligned_alloc(ALIGNMENT, BUFFER_SIZE);
    worker.pack = pack_create(stored.members, 2, stored.extents, 2, &shard, 1);
}

/* Returns how many files were unpacked. */
static int unpack(const uint8_t *changes, size_t length)
{
    static const struct place place = {"shard", 0, true};
    for (int id = 0; id < 2; id++)
        stored.members[id] = (struct member){
            .offset = 5 * id, .size = id ? 9000 : 5, .blocks = 1, .kind = PACKED, .extent_count = 2 * id,
            .checksum = pack_checksum(0, contents + 5 * id, 5), .path_checksum = pack_checksum(0, names + 10 * id, 9)};
    stored.extents[0] = (struct extent){0, 2};
    stored.extents[1] = (struct extent){8192, 3};
    stored.shard_size = 10;
    worker.in_sequence = length % 2;
    for (; length >= 2; changes += 2, length -= 2) ((uint8_t *)&stored)[changes[0] % sizeof stored] = changes[1];
    shard = (struct shard){.place = &place, .size = stored.shard_size};

    struct index index = {0};
    struct tier tier = {.folder = "scratch", .block_size = 4096, .byte_limit = 1 << 20, .inode_limit = 100};
    unlink("index");
    if (index_create("index", CHECK_NEVER, 4, &tier, 1) || index_attach(&index, ".") ||
        index_publish(&index, names, sizeof names, (int64_t[]){5, 9000}, 2, 0, "", 0, 0))
        abort();
    worker.index = &index;
    int unpacked = 0;
    for (uint32_t id = 0; id < 2; id++) unpacked += copy_from_backend(&worker, id) == READY;
    pack_rest(worker.pack);
    index_detach(&index);
    return unpacked;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    if (!worker.pack) {
        set_up();
        if (unpack(NULL, 0) != 2) abort();
    }
    unpack(data, length);
    return 0;
}
