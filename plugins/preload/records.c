#include "records.h"

#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>

#define BUCKETS (1 << 18)
#define KNOWN_DEVICES 64

typedef _Atomic(struct file_record *) bucket;
static _Atomic(bucket *) table;
static _Atomic uint32_t serials;

void forget_records(void)
{
    unmap_memory(atomic_exchange(&table, NULL), BUCKETS * sizeof(bucket));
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

/* Keeps the program's spelling, links and all, since the next run will ask by it. 0 if only the kernel can tell. */
static size_t spell_absolute(int folder, const char *path, char name[PATH_MAX])
{
    size_t length = 0;
    if (*path != '/') {
        long size =
            folder == AT_FDCWD ? KERNEL(getcwd, name, (size_t)PATH_MAX) - 1 : (long)descriptor_path(folder, name);
        if (size <= 0 || *name != '/') return 0;
        length = size == 1 ? 0 : size;
    }
    for (size_t part; *path; path += part + (path[part] == '/')) {
        part = strcspn(path, "/");
        if ((part == 2 && !strncmp(path, "..", 2)) || length + part + 2 > PATH_MAX) return 0;
        if (part > 1 || (part == 1 && *path != '.')) {
            name[length++] = '/';
            memcpy(name + length, path, part);
            length += part;
        }
    }
    name[length] = '\0';
    bool leads_to_descriptor =
        !strncmp(name, "/proc/", 6) || !strncmp(name, "/dev/fd/", 8) || !strncmp(name, "/dev/std", 8);
    return leads_to_descriptor ? 0 : length;
}

OWN_FRAME struct file_record *record_at(int folder, const char *path)
{
    char name[PATH_MAX];
    size_t length = *path ? spell_absolute(folder, path, name) : descriptor_path(folder, name);
    int handle = length || !*path ? -1 : KERNEL(openat, folder, path, O_PATH | O_CLOEXEC);
    if (handle >= 0) {
        length = descriptor_path(handle, name);
        KERNEL(close, handle);
    }
    if (!length) return NULL;
    uint32_t id = process_is(STAGED) ? index_find_copy(&job, name) : NO_ENTRY;
    return record_named(id == NO_ENTRY ? name : index_source_path(&job, id));
}

static bool is_kernel_type(uint32_t type)
{
    static const uint32_t types[] = {
        PROC_SUPER_MAGIC,
        SYSFS_MAGIC,
        CGROUP_SUPER_MAGIC,
        DEBUGFS_MAGIC,
        SECURITYFS_MAGIC,
        SELINUX_MAGIC,
        PSTOREFS_MAGIC,
        EFIVARFS_MAGIC,
        BINFMTFS_MAGIC,
        HUGETLBFS_MAGIC,
        0x63677270 /* cgroup2 */,
        0x74726163 /* tracefs */,
        0xcafe4a11 /* bpf */,
        0x6e736673 /* nsfs */,
        0x62656570 /* configfs */,
        0x19800202 /* mqueue */,
        0x65735543 /* fusectl */,
        0x07655821 /* resctrl */,
    };
    for (size_t at = 0; at < sizeof types / sizeof *types; at++)
        if (types[at] == type) return true;
    return false;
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
