/* Writing an index: its head before the job starts, and its table as the plan comes. */
#include <sys/mman.h>

#include "table.h"

/* The file gets this size, and keeps its first bytes. The rest is a hole. */
static struct head *map_resized(int fd, size_t keep, size_t size)
{
    if (fd < 0 || ftruncate(fd, keep) || ftruncate(fd, size)) return NULL;
    void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    return mapped == MAP_FAILED ? NULL : mapped;
}

/* Every page is allocated before its use: touching a hole of a full disk through a mapping would kill the job. */
static int allocate(int fd, struct head *whole, const void *start, size_t length)
{
    return length ? posix_fallocate(fd, (char *)start - (char *)whole, length) : 0;
}

INDEX_API int index_create(const char *file, enum check check, uint64_t changed_words, const struct tier *tiers,
                           uint32_t tier_count)
{
    if (tier_count > MAX_TIERS) return EINVAL;
    int fd = open(file, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct head *head = map_resized(fd, 0, head_size(changed_words));
    int error = head ? allocate(fd, head, head, head_size(changed_words)) : errno;
    close(fd);
    if (error && head) munmap(head, head_size(changed_words));
    if (error) return error;
    memcpy(head->magic, INDEX_MAGIC, sizeof head->magic);
    memcpy(head->tiers, tiers, tier_count * sizeof *tiers);
    head->version = INDEX_VERSION;
    head->check = check;
    head->changed_words = changed_words;
    head->tier_count = tier_count;
    head->generation = 1;
    head->first_byte_limit = tiers->byte_limit;
    head->view = own_view();
    head->hold_byte = mix(clock_ns(CLOCK_REALTIME) ^ getpid());
    head->tiers->bytes += head_size(changed_words);
    munmap(head, head_size(changed_words));
    return 0;
}

/* `prefixes` are each ended by NUL, and the last is empty. */
static bool is_under(const char *path, const char *prefixes)
{
    for (; *prefixes; prefixes += strlen(prefixes) + 1)
        if (!strncmp(path, prefixes, strlen(prefixes))) return true;
    return false;
}

INDEX_API void index_trust_devices(struct index *index, const uint64_t *devices, uint32_t count)
{
    for (uint32_t n = 0; n < MAX_COHERENT_MOUNTS; n++) index->head->coherent_devices[n] = n < count ? devices[n] : 0;
}

static _Atomic uint32_t *slot_of(struct table table, const char *path)
{
    for (uint64_t probe = hash_text(path, strlen(path));; probe++) {
        _Atomic uint32_t *slot = &table.by_path[probe & (table.slot_count - 1)];
        if (!*slot || !strcmp(table.names + table.entries[*slot - 1].path, path)) return slot;
    }
}

static uint64_t add_name(struct head *whole, const char *name)
{
    uint64_t offset = whole->names_used;
    strcpy(table_in(whole).names + offset, name);
    whole->names_used += strlen(name) + 1;
    return offset;
}

static uint64_t least(uint64_t one, uint64_t other) { return one < other ? one : other; }

/* Paths, each ended by NUL, with a size for each, and the prefixes of those that never change. */
struct batch {
    const char *names;
    uint64_t names_size;
    const int64_t *size_hints;
    uint32_t count;
    const char *immutable_prefixes;
};

/* In the first batch a repeated path keeps its entry, since a pack's members go by number. Nothing can find that entry,
 * and the copier passes over it. */
static int add_entries(struct head *whole, int fd, struct batch *batch)
{
    struct table table = table_in(whole);
    uint64_t entries = least(batch->count, whole->entry_capacity - whole->entry_count);
    int error = allocate(fd, whole, table.entries + whole->entry_count, entries * sizeof(struct entry))
        ?: allocate(fd, whole, table.names + whole->names_used, least(batch->names_size, whole->names_size - whole->names_used));
    for (uint32_t n = 0; !error && n < batch->count; n++, batch->names += strlen(batch->names) + 1) {
        const char *path = batch->names, *name = base_name(path);
        _Atomic uint32_t *slot = slot_of(table, path);
        if (*slot && whole->size) continue;
        if (whole->entry_count == whole->entry_capacity || strlen(path) + 1 >= whole->names_size - whole->names_used)
            return ENOBUFS;
        struct entry *entry = &table.entries[whole->entry_count];
        entry->path = add_name(whole, path);
        entry->source.size = batch->size_hints[n];
        entry->check = is_under(path, batch->immutable_prefixes) ? CHECK_NEVER : whole->check;
        if (*slot) entry->status = REMOVING;
        bloom_add(table.base_names, table.slot_count / 8, hash_text(name, strlen(name)));
        uint32_t number = ++whole->entry_count;
        if (!*slot) *slot = number;
    }
    return error;
}

/* The name may be a link, which must still lead to the file that is mapped. */
static int open_again(struct index *index)
{
    struct stat file;
    int fd = open(index->file, O_RDWR | O_CLOEXEC);
    if (fd < 0 || (!fstat(fd, &file) && hash_file(file.st_dev, file.st_ino) == index->identity)) return fd;
    close(fd);
    return errno = ENOENT, -1;
}

/* `names` holds the paths and then each alias's two spellings, all ended by NUL. The spare space is for index_append. */
INDEX_API int index_publish(struct index *index, const char *names, uint64_t names_size, const int64_t *size_hints,
                            uint32_t entry_count, uint32_t alias_count, const char *immutable_prefixes,
                            uint32_t spare_entries, uint64_t spare_bytes)
{
    struct head *head = index->head;
    if (head->size || alias_count > MAX_ALIASES) return EINVAL;
    head->entry_count = head->names_used = 0;
    head->entry_capacity = (uint64_t)entry_count + spare_entries;
    head->alias_count = alias_count;
    head->names_size = names_size + spare_bytes + 1;
    uint64_t size = file_size(head);
    int64_t added = size - index->head_size;
    if (added > head->tiers->byte_limit - head->tiers->bytes) return EDQUOT;

    int fd = open_again(index);
    struct head *whole = map_resized(fd, index->head_size, size);
    struct batch batch = {names, names_size, size_hints, entry_count, immutable_prefixes};
    int error = errno;
    if (whole) {
        struct table table = table_in(whole);
        error = allocate(fd, whole, table.base_names, table.names - (char *)table.base_names)
            ?: allocate(fd, whole, (char *)whole + size - 1, 1) ?: add_entries(whole, fd, &batch);
        for (uint32_t n = 0; !error && n < alias_count * 2; n++, batch.names += strlen(batch.names) + 1)
            *(n % 2 ? &head->aliases[n / 2].planned : &head->aliases[n / 2].resolved) = add_name(whole, batch.names);
        munmap(whole, size);
    }
    close(fd);
    if (error) return error;
    head->tiers->bytes += added;
    head->size = size;
    return index_has_table(index) ? 0 : ENOMEM;
}

/* Adds the paths that the table lacks, while the job already uses it. ENOBUFS: its spare space is used up. */
INDEX_API int index_append(struct index *index, const char *names, uint64_t names_size, const int64_t *size_hints,
                           uint32_t count, const char *immutable_prefixes)
{
    if (!index_has_table(index) || index->head->is_complete) return EINVAL;
    int fd = open_again(index);
    if (fd < 0) return errno;
    int error = add_entries(index->whole, fd, &(struct batch){names, names_size, size_hints, count, immutable_prefixes});
    close(fd);
    return error;
}

/* No more is appended, so the spare space that is left goes back to the budget. */
INDEX_API void index_complete(struct index *index)
{
    struct head *head = index->head;
    if (!index_has_table(index) || atomic_exchange(&head->is_complete, true)) return;
    head->tiers->bytes -= (head->entry_capacity - head->entry_count) * sizeof(struct entry) + head->names_size - head->names_used - 1;
    for (uint64_t nth = 0; nth < (uint64_t)head->early_opens && nth < head->changed_words; nth++)
        count_early_open(index, nth);
}

INDEX_API void index_begin_step(struct index *index)
{
    if (index->head->check != CHECK_NEVER) index->head->generation++;
}

static bool copy_is_gone(struct index *index, uint32_t id)
{
    char copy[PATH_MAX];
    return index_copy_path(index, id, copy) && access(copy, F_OK) && errno == ENOENT;
}

/* Clears away what an agent that was killed had in flight, and notes what a cleaner of scratch has taken since. */
INDEX_API void index_recover(struct index *index)
{
    char incoming[PATH_MAX];
    if (index->head->view != own_view()) index->head->view = 0; /* the copies are no longer of one view */
    strcpy(stpcpy(incoming, index->head->tiers->folder), "/incoming");
    mkdir(incoming, 0700);
    for (uint32_t id = 0; id < index->head->entry_count; id++) {
        uint32_t status = index_entry(index, id)->status;
        if (state_of(status) == READY && copy_is_gone(index, id)) invalidate_copy(index, id, status, PLANNED);
        index_still_held(index, id);
        index_entry(index, id)->source_users = 0;
        if (state_of(status) != COPYING) continue;
        incoming_path(index, id, incoming);
        unlink(incoming);
        discard_copy(index, id, PLANNED);
    }
}

/* Counts the entries in each state. */
INDEX_API void index_tally(struct index *index, int64_t counts[STATE_COUNT])
{
    for (uint32_t id = 0; id < index->head->entry_count; id++)
        counts[state_of(index_entry(index, id)->status) % STATE_COUNT]++;
}
