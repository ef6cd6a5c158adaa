/* What the index's own files and the copier share: the table's layout, hashing, and their inner functions. */
#ifndef STAGER_TABLE_H
#define STAGER_TABLE_H

#include <string.h>

#include "index.h"
#include "kernel.h"
#include "version.h"

#define INDEX_MAGIC "STAGERIX"

/* In a tier's folder: ID/NAME is a link to the copy of entry ID. */
#define LINKS_FOLDER "/names/"

/* An object has this device, its URL's hash for an inode, its ETag's hash in ctime_ns, and its endpoint's in uid. */
#define OBJECT_DEVICE UINT64_MAX

/* The parts that follow the head, in file order. Slots hold an entry's number plus one. */
struct table {
    struct entry *entries;
    _Atomic uint64_t *base_names; /* Bloom filter of slot_count / 8 words */
    _Atomic uint64_t *opened;     /* a bit for each entry whose copy may be open, in slot_count / 64 + 1 words */
    _Atomic uint64_t *watched;    /* the set of folders and links on the way to a copy that is not checked at each open */
    _Atomic uint32_t *by_path, *by_inode;
    char *names;
    uint64_t slot_count;
};

static inline size_t head_size(uint64_t changed_words) { return sizeof(struct head) + changed_words * 16; }

static inline uint64_t slots_for(uint64_t entry_count) { return 1ull << (64 - __builtin_clzll(entry_count * 2 + 15)); }

static inline uint64_t watched_words(uint64_t slot_count) { return 128 + slot_count; }

static inline uint64_t file_size(const struct head *head)
{
    uint64_t slots = slots_for(head->entry_capacity);
    return head_size(head->changed_words) + head->entry_capacity * sizeof(struct entry) + slots * (1 + 4 + 4) +
           (slots / 64 + 1 + watched_words(slots)) * 8 + head->names_size;
}

static inline struct table table_in(struct head *whole)
{
    struct table table = {.slot_count = slots_for(whole->entry_capacity)};
    table.entries = (struct entry *)(whole->changed + 2 * whole->changed_words);
    table.base_names = (_Atomic uint64_t *)(table.entries + whole->entry_capacity);
    table.opened = table.base_names + table.slot_count / 8;
    table.watched = table.opened + table.slot_count / 64 + 1;
    table.by_path = (_Atomic uint32_t *)(table.watched + watched_words(table.slot_count));
    table.by_inode = table.by_path + table.slot_count;
    table.names = (char *)(table.by_inode + table.slot_count);
    return table;
}

static inline uint64_t mix(uint64_t value)
{
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9u;
    value = (value ^ value >> 27) * 0x94d049bb133111ebu;
    return value ^ value >> 31;
}

static inline uint64_t hash_text(const char *text, size_t length)
{
    uint64_t hash = length, word;
    for (; length >= 8; text += 8, length -= 8) {
        memcpy(&word, text, 8);
        hash = mix(hash ^ word);
    }
    word = 0;
    memcpy(&word, text, length);
    return mix(hash ^ word);
}

static inline uint64_t hash_file(uint64_t device, uint64_t inode) { return mix(mix(device) ^ inode); }

/* A key's four bits share a word, so adding and testing are each one atomic operation. */
static inline uint64_t bloom_bits(uint64_t hash)
{
    return 1ull << (hash >> 58) | 1ull << (hash >> 52 & 63) | 1ull << (hash >> 46 & 63) | 1ull << (hash >> 40 & 63);
}

static inline void bloom_add(_Atomic uint64_t *words, uint64_t count, uint64_t hash)
{
    words[(uint32_t)hash % count] |= bloom_bits(hash);
}

static inline bool bloom_has(_Atomic uint64_t *words, uint64_t count, uint64_t hash)
{
    return (words[(uint32_t)hash % count] & bloom_bits(hash)) == bloom_bits(hash);
}

/* An exact set of hashes, by open addressing. With `adds`, false means that there was no place for the key. */
static inline bool set_probe(_Atomic uint64_t *words, uint64_t count, uint64_t key, bool adds)
{
    key += !key;
    for (uint64_t probe = 0; probe < 64; probe++) {
        _Atomic uint64_t *word = &words[(key % count + probe) % count];
        uint64_t found = *word;
        if (!found && (!adds || atomic_compare_exchange_strong(word, &found, key))) return adds;
        if (found == key) return true;
    }
    return false;
}

/* The word stays taken, since the keys that were placed after it are found through it. False if the key is not there. */
static inline bool set_remove(_Atomic uint64_t *words, uint64_t count, uint64_t key)
{
    key += !key;
    for (uint64_t probe = 0; probe < 64 && words[(key % count + probe) % count]; probe++)
        if (atomic_compare_exchange_strong(&words[(key % count + probe) % count], &(uint64_t){key}, UINT64_MAX)) return true;
    return false;
}

/* Adds to `used`, unless that would pass the limit. */
static inline bool take(_Atomic int64_t *used, int64_t amount, int64_t limit)
{
    int64_t before = *used;
    do {
        if (amount > limit - before) return false;
    } while (!atomic_compare_exchange_weak(used, &before, before + amount));
    return true;
}

static inline enum state state_of(uint32_t status) { return status & STATE_MASK; }

/* Call before opening a source that the job itself does not have open. False if the job is changing or removing it. */
static inline bool begin_source_use(struct entry *entry)
{
    entry->source_users++;
    if (!(entry->status & (SPOILT | GONE))) return true;
    entry->source_users--;
    return false;
}

static inline void end_source_use(struct entry *entry) { entry->source_users--; }

static inline bool is_same_copy(uint32_t one, uint32_t other) { return !((one ^ other) & ~(PINNED | MAPPED)); }

static inline bool is_object(struct index *index, uint32_t id) { return *index_source_path(index, id) != '/'; }

static inline const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Returns 0 or a negative errno. `flags` are statx's. */
int read_attributes(int folder_fd, const char *path, int flags, struct attributes *);

/* read_attributes for a planned path, following a last link. With `watches`, a new generation starts from now on when
 * the job renames a folder or link on that path. */
int inspect_source(struct index *, const char *path, int flags, bool watches, struct attributes *);

/* Both return FS_ flags. The second goes by the job's list of coherent mounts too. */
INDEX_API unsigned file_system_traits(const char *path, uint64_t device);
unsigned file_system_of(struct index *, const char *path, uint64_t device);

/* The statx flag with which a stat shows what another node has written. */
static inline int coherent_stat(unsigned file_system) { return file_system & FS_COHERENT ? 0 : AT_STATX_FORCE_SYNC; }

/* See `birth` in struct entry. */
uint64_t birth_of(int folder_fd, const char *path, const struct attributes *, unsigned file_system);

/* Reads a byte of the source if its access time is over a day old, as sites purge files by that time. */
void keep_from_purge(struct index *, uint32_t id, const struct attributes *now);

static inline uint16_t today(void) { return clock_ns(CLOCK_REALTIME_COARSE) / (86400 * SECOND); }

/* How long a descriptor may go on reading a copy without a look at the source. */
#define CHECK_INTERVAL_NS (SECOND * 9 / 10)

/* Compares a READY copy with its source, and takes it out of use if they differ. */
bool matches_source(struct index *, uint32_t id, uint32_t status);

/* Marks the copy as open for as long as this descriptor's open file lives. */
bool hold_copy(struct index *, uint32_t id, int fd);

static inline _Atomic uint64_t *opened_word(struct index *index, uint32_t id)
{
    return &table_in(index->whole).opened[id / 64];
}

/* Tells the agent that the copy may be open, so that it follows the source. */
void note_opened(struct index *, uint32_t id);

bool copy_is_open(struct index *, const char *copy_path);

/* Tells the processes that have the copy open that its source has changed in place. */
void mark_written(struct index *, uint32_t id);

/* Offers `attempt` each name that the file has got since it was at `path`, until it returns a descriptor. */
int try_later_names(struct index *, const char *path, uint64_t inode, int (*attempt)(const char *, void *), void *context);

/* Makes this file the source of an entry that is COPYING, and lets changes to it find the entry.
 * Returns READY, or why it must not be copied. */
enum state adopt_source(struct index *, uint32_t id, const struct attributes *);
void set_source(struct entry *, const struct attributes *);

/* Of the file's entries, the one that has its copy or else would get it; or NO_ENTRY. */
uint32_t entry_with_copy(struct index *, uint64_t device, uint64_t inode);

/* For an entry that has just adopted its source. */
bool is_copied_under_other_name(struct index *, uint32_t id);

/* Stands for this process's mount namespace and root folder. */
uint64_t own_view(void);

/* Whether the entry's path leads this process to the file that was copied. In a container it may not. */
bool is_same_here(struct index *, uint32_t id, const struct attributes *copied);

/* Takes a READY copy out of use, if the entry's status is still `status`. */
bool invalidate_copy(struct index *, uint32_t id, uint32_t status, enum state next);

/* As invalidate_copy, for a copy that the disk could not give. */
void lose_copy(struct index *, uint32_t id, uint32_t status, int error);

/* For whoever set the entry to COPYING or REMOVING: removes the copy, frees its space and sets the next state. */
void discard_copy(struct index *, uint32_t id, enum state next);

/* As discard_copy, when the file is already removed. */
void release_copy(struct index *, uint32_t id, enum state next);

/* Stores through a mapping stamp the file only when they dirty a clean page, so this starts to clean them all. */
static inline void write_back(int fd)
{
    int errno_before = errno;
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
    errno = errno_before;
}

/* Waits, if the path may be a planned one, for the agent to say whether a backend can copy files on demand. */
void await_backends(struct head *, const char *absolute_path);

/* Has the agent copy this file now, if it has a quicker way than the source. True if the copy is there. */
bool demand_copy(struct index *, uint32_t id);

/* Counts the nth early open, once, now that the table can tell whether it was a miss. */
void count_early_open(struct index *, uint64_t nth);

/* Where the entry's copy is written before it is published. */
void incoming_path(struct index *, uint32_t id, char path[PATH_MAX]);

/* Where a HELD copy is kept. */
void held_path(struct index *, uint32_t id, char path[PATH_MAX]);

#endif
