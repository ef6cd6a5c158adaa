/* Writing an index: its head before the job starts, its table once there is a plan. */
#include <sys/mman.h>

#include "table.h"

/* Every page is allocated first: touching a hole of a full disk through a mapping would kill the job. */
static struct head *map_allocated(int fd, size_t keep, size_t size)
{
    if (fd < 0) return NULL;
    int error = ftruncate(fd, keep) ? errno : posix_fallocate(fd, keep, size - keep);
    void *mapped = error ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (!error) error = errno;
    close(fd);
    errno = error;
    return mapped == MAP_FAILED ? NULL : mapped;
}

INDEX_API int index_create(const char *file, enum check check, uint64_t changed_words, const struct tier *tiers,
                           uint32_t tier_count)
{
    if (tier_count > MAX_TIERS) return EINVAL;
    struct head *head = map_allocated(open(file, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600), 0, head_size(changed_words));
    if (!head) return errno;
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

/* A path that is listed again keeps its entry, which nothing can find and the copier passes over. */
static void add_entry(struct table table, uint32_t id, uint64_t offset, int64_t size_hint)
{
    const char *path = table.names + offset, *name = base_name(path);
    table.entries[id].path = offset;
    table.entries[id].source.size = size_hint;
    bloom_add(table.base_names, table.slot_count / 8, hash_text(name, strlen(name)));
    for (uint64_t probe = hash_text(path, strlen(path));; probe++) {
        _Atomic uint32_t *slot = &table.by_path[probe & (table.slot_count - 1)];
        if (!*slot) {
            *slot = id + 1;
            return;
        }
        if (!strcmp(table.names + table.entries[*slot - 1].path, path)) {
            table.entries[id].status = REMOVING;
            return;
        }
    }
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

/* `names` holds the paths and then each alias's two spellings, all ended by NUL. */
INDEX_API int index_publish(struct index *index, const char *names, uint64_t names_size, const int64_t *size_hints,
                            uint32_t entry_count, uint32_t alias_count, const char *immutable_prefixes)
{
    struct head *head = index->head;
    if (head->size || alias_count > MAX_ALIASES) return EINVAL;
    head->entry_count = entry_count;
    head->alias_count = alias_count;
    head->names_size = names_size + 1;
    uint64_t size = file_size(head), offset = 0;
    int64_t added = size - index->head_size;
    if (added > head->tiers->byte_limit - head->tiers->bytes) return EDQUOT;
    struct head *whole = map_allocated(open_again(index), index->head_size, size);
    if (!whole) return errno;

    struct table table = table_in(whole);
    memcpy(table.names, names, names_size);
    for (uint32_t id = 0; id < entry_count; id++, offset += strlen(names + offset) + 1) {
        add_entry(table, id, offset, size_hints[id]);
        table.entries[id].check = is_under(names + offset, immutable_prefixes) ? CHECK_NEVER : head->check;
    }
    for (uint32_t n = 0; n < alias_count * 2; n++, offset += strlen(names + offset) + 1)
        *(n % 2 ? &head->aliases[n / 2].planned : &head->aliases[n / 2].resolved) = offset;
    munmap(whole, size);
    head->tiers->bytes += added;
    head->size = size;
    if (!index_has_table(index)) return ENOMEM;
    for (uint64_t nth = 0; nth < (uint64_t)head->early_opens && nth < head->changed_words; nth++)
        count_early_open(index, nth);
    return 0;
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
