#include "records.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/statfs.h>

#include "copies.h"

#define BUCKETS (1 << 18)
#define KNOWN_DEVICES 64

typedef _Atomic(struct file_record *) bucket;
static _Atomic(bucket *) table;
static _Atomic uint32_t serials;

void forget_records(void)
{
    /* Zeroed, not unmapped: a signal handler may have forked in the middle of a look-up. */
    if (table) KERNEL(madvise, table, BUCKETS * sizeof(bucket), MADV_DONTNEED);
    serials = 0;
}

static bucket *bucket_for(uint32_t hash)
{
    if (!table) {
        bucket *none = NULL, *fresh = map_memory(BUCKETS * sizeof(bucket));
        if (!atomic_compare_exchange_strong(&table, &none, fresh)) unmap_memory(fresh, BUCKETS * sizeof(bucket));
    }
    return table ? &table[hash % BUCKETS] : NULL;
}

struct file_record *record_named(const char *name)
{
    uint32_t hash = 2166136261u, length = 0; /* FNV-1a */
    for (; name[length]; length++) hash = (hash ^ (unsigned char)name[length]) * 16777619u;
    bucket *chain = bucket_for(hash);
    if (!chain) return NULL;
    /* Adding nothing is a write, which takes one page fault where a read and then a write would take two. */
    struct file_record *first = atomic_fetch_add(chain, 0), *fresh = NULL;
    do {
        for (struct file_record *record = first; record; record = record->next)
            if (record->hash == hash && !strcmp(record_name(record), name)) return record;
        if (!fresh) {
            char *stored;
            if (!(fresh = reserve_record(FILES_CHUNK, sizeof *fresh, length + 1, &stored))) return NULL;
            memcpy(stored, name, length);
            fresh->name = stored - (char *)fresh;
            fresh->hash = hash;
            fresh->serial = serials++;
        }
        fresh->next = first;
    } while (!atomic_compare_exchange_strong(chain, &first, fresh));
    fresh->name_length = length;
    return fresh;
}

void each_record(void (*visit)(struct file_record *))
{
    for (size_t at = 0; table && at < BUCKETS; at++)
        for (struct file_record *record = table[at]; record; record = record->next) visit(record);
}

/* Keeps the program's spelling, links and all, since the next run will ask by it. */
static bool find_name(int folder, const char *path, char name[PATH_MAX])
{
    if (!*path) return descriptor_path(folder, name);
    if (make_absolute(folder, path, name) && !may_lead_to_descriptor(name)) return true;
    int handle = KERNEL(openat, folder, path, O_PATH | O_CLOEXEC);
    if (handle < 0) return false;
    bool found = descriptor_path(handle, name);
    KERNEL(close, handle);
    return found;
}

OWN_FRAME struct file_record *record_at(int folder, const char *path)
{
    char name[PATH_MAX];
    if (!find_name(folder, path, name)) return NULL;
    uint32_t id = process_is(STAGED) ? index_find_copy(&job, name) : NO_ENTRY;
    return record_named(id == NO_ENTRY ? name : index_source_path(&job, id));
}

bool worth_recording(int folder, const char *path, const struct stat *status)
{
    /* Asking for the type can be a round trip to a server, so each device's answer is kept, in the lowest bit. */
    static _Atomic uint64_t devices[KNOWN_DEVICES];
    if (!S_ISREG(status->st_mode) || !status->st_nlink) return false;
    uint64_t key = (status->st_dev + 1) << 1;
    size_t at = 0;
    for (uint64_t known; at < KNOWN_DEVICES - 1 && (known = devices[at]); at++)
        if ((known & ~1ULL) == key) return known & 1;
    struct statfs system;
    int handle = *path ? KERNEL(openat, folder, path, O_PATH | O_CLOEXEC) : folder;
    bool answered = KERNEL(fstatfs, handle, &system) == 0, worth = !answered || !is_kernel_type(system.f_type);
    if (*path && handle >= 0) KERNEL(close, handle);
    if (answered) devices[at] = key | worth;
    return worth;
}
