#include "recorder.h"

#include <stdlib.h>
#include <string.h>

#include "copies.h"
#include "records.h"

#define FOLDER_SLOTS 4093
#define MOST_STATS_AT_EXIT 1000

static _Atomic bool made_files, folders_written[FOLDER_SLOTS];

/* Grows with each fork, which tells the parent's records from the child's. */
static uint32_t forks = 1;

/* Between regions descriptors move unseen, so each region looks at them anew. */
static uint32_t lineage(void) { return forks + (only_in_regions ? job.head->regions_begun : 0); }

void restart_recorder(void)
{
    forks++;
    made_files = false;
    forget_records();
    restart_recording();
}

static void raise_to(_Atomic int64_t *highest, int64_t value)
{
    for (int64_t seen = *highest; seen < value && !atomic_compare_exchange_weak(highest, &seen, value);) continue;
}

static void set_once(_Atomic int64_t *first, int64_t value)
{
    int64_t unset = 0;
    if (!*first) atomic_compare_exchange_strong(first, &unset, value);
}

/* Returns how long the call took. */
static int64_t end_call(const struct file_record *record, enum call_kind kind, int64_t offset, int64_t length,
                        int64_t started)
{
    int64_t now = wall_clock();
    if (!started) started = now; /* a region began or ended during the call */
    int64_t ns = now > started ? now - started : 0;
    struct call_record *call = process_is(CALLS_RECORDED) ? reserve_record(CALLS_CHUNK, sizeof *call, 0, NULL) : NULL;
    if (call) {
        call->file = record->serial;
        call->offset = offset;
        call->length = length;
        call->started_ns = started;
        call->ns = ns;
        call->kind = kind;
    }
    return ns;
}

/* Its place in `folders_written`. Two folders that share one cost only a needless stat. */
static unsigned folder_slot(const struct file_record *record)
{
    uint32_t hash = 0;
    for (const char *at = record_name(record), *end = strrchr(at, '/'); end && at < end; at++) hash = hash * 31 + *at;
    return hash % FOLDER_SLOTS;
}

static void add_open(struct file_record *record, int flags, bool hit, int64_t started)
{
    record->opens++;
    record->hits += hit;
    record->write_opens += (flags & O_ACCMODE) != O_RDONLY || flags & O_TRUNC;
    if (flags & O_CREAT) made_files = folders_written[folder_slot(record)] = true;
    set_once(&record->first_open_ns, started);
    record->last_open_ns = started;
}

/* A change that was no call to write has a time and no count. */
static void note_change(struct file_record *record, int64_t ns)
{
    set_once(&record->written.first_ns, ns);
    raise_to(&record->written.last_ns, ns);
}

/* The change time gives away a writer that is out of sight, such as one that makes its own system calls. */
static void note_unseen_change(struct file_record *record, const struct stat *status)
{
    int64_t changed_ns = status->st_ctim.tv_sec * 1000000000ULL + status->st_ctim.tv_nsec;
    if (is_during_job(changed_ns)) note_change(record, changed_ns);
}

static void look_again(struct file_record *record)
{
    static int stats;
    struct stat status;
    if (record->opens && !record->write_opens && folders_written[folder_slot(record)] && stats++ < MOST_STATS_AT_EXIT &&
        KERNEL(newfstatat, AT_FDCWD, record_name(record), &status, 0) == 0)
        note_unseen_change(record, &status);
}

/* safetensors saves through a temporary file, which it renames by system call over the one that the job had loaded. */
__attribute__((destructor)) static void look_beside_new_files(void)
{
    if (made_files) each_record(look_again);
}

void record_new_name(int folder, const char *path)
{
    struct file_record *record = process_is(RECORDED) && !memory_is_borrowed() ? record_at(folder, path) : NULL;
    if (record) note_change(record, wall_clock());
}

/* Finds the record of an open file: under the path by which it was opened, if that is known. */
static struct file_record *find_record(int fd, int folder, const char *path, int flags, bool *is_copy)
{
    struct stat status;
    if (!stat_descriptor(fd, &status)) return NULL;
    uint32_t id = copy_behind(fd, &status);
    *is_copy = id != NO_ENTRY;
    struct file_record *record = NULL;
    if (*is_copy && !*path)
        record = record_named(index_source_path(&job, id));
    else if (*is_copy || worth_recording(fd, "", &status))
        record = record_at(*path ? folder : fd, path);
    if (!record) return NULL;
    record->size = status.st_size;
    if (!*is_copy && (flags & O_ACCMODE) == O_RDONLY) note_unseen_change(record, &status);
    return record;
}

static void attach(struct descriptor *known, struct file_record *record, int flags, int64_t offset)
{
    known->record = record;
    known->appends = flags & O_APPEND;
    known->offset = offset;
    known->last_end = offset;
    known->is_stream = false;
    known->lineage = lineage();
}

void record_open(int fd, int folder, const char *path, int flags, int64_t started)
{
    int64_t ended = wall_clock();
    struct descriptor *known = descriptor_to_note(fd);
    if (!known) return;
    bool hit = false;
    struct file_record *record = find_record(fd, folder, path ? path : "", flags, &hit);
    attach(known, record, flags, 0);
    if (record) {
        add_open(record, flags, hit, started);
        /* Finding the record is no part of the call's time. */
        record->open_ns += end_call(record, CALL_OPEN, 0, 0, started + (wall_clock() - ended));
    }
}

/* A descriptor that was inherited, or opened out of sight. */
static OWN_FRAME struct descriptor *adopt(int fd)
{
    long flags = KERNEL(fcntl, fd, F_GETFL);
    struct descriptor *known = flags < 0 ? NULL : descriptor_to_note(fd);
    if (!known) return NULL;
    struct file_record *record;
    bool is_copy = false, opened_before_region = only_in_regions && known->entry;
    if (known->lineage) {
        const struct file_record *parents = known->record;
        if ((record = parents ? record_named(record_name(parents)) : NULL)) record->size = parents->size;
    } else {
        record = find_record(fd, fd, "", flags, &is_copy);
    }
    /* The resolver opens copies by system call. What closes on exec cannot have been inherited through one. */
    if (record && is_copy && !opened_before_region && KERNEL(fcntl, fd, F_GETFD) == FD_CLOEXEC)
        add_open(record, flags, true, wall_clock());
    long offset = record ? KERNEL(lseek, fd, 0L, SEEK_CUR) : 0;
    attach(known, record, flags, offset < 0 ? 0 : offset);
    return known;
}

struct descriptor *recorded_descriptor(int fd)
{
    if (fd < 0 || !process_is(RECORDED)) return NULL;
    struct descriptor *known = known_descriptor(fd);
    if (!known || known->lineage != lineage()) known = adopt(fd);
    return known && known->record ? known : NULL;
}

struct file_record *record_of_known(int fd)
{
    struct descriptor *known = known_descriptor(fd);
    return known && known->lineage == lineage() ? known->record : NULL;
}

void record_metadata(struct file_record *record, enum call_kind kind, int64_t started)
{
    if (!record) return;
    record->metadata_ns += end_call(record, kind, 0, 0, started);
    if (kind == CALL_STAT)
        record->stats++;
    else if (kind == CALL_SEEK)
        record->seeks++;
    else if (kind == CALL_SYNC)
        record->syncs++;
}

void record_stat(int folder, const char *path, const struct stat *status, int64_t started)
{
    int64_t ended = wall_clock();
    struct file_record *record;
    if (!path || !*path)
        record = record_of_known(folder);
    else
        record = worth_recording(folder, path, status) && !memory_is_borrowed() ? record_at(folder, path) : NULL;
    if (record) {
        record->size = status->st_size;
        record_metadata(record, CALL_STAT, started + (wall_clock() - ended));
    }
}

/* Darshan's bins. */
static int size_bin(int64_t size)
{
    static const int64_t tops[SIZE_BINS - 1] = {100,     1 << 10,  10 << 10,  100 << 10, 1 << 20,
                                                4 << 20, 10 << 20, 100 << 20, 1 << 30};
    int bin = 0;
    while (bin < SIZE_BINS - 1 && size > tops[bin]) bin++;
    return bin;
}

void record_transfer(struct descriptor *known, enum call_kind kind, int64_t offset, int64_t count, int64_t started)
{
    struct file_record *record = known->record;
    if (!record || count < 0) return;
    if (kind == CALL_WRITE && known->appends)
        known->offset = (offset = record->size) + count;
    else if (offset == AT_POSITION)
        offset = atomic_fetch_add(&known->offset, count);
    int64_t ns = end_call(record, kind, offset, count, started);
    int64_t last_end = atomic_exchange(&known->last_end, offset + count);
    struct traffic *traffic = kind == CALL_READ ? &record->read : &record->written;
    set_once(&traffic->first_ns, started);
    raise_to(&traffic->last_ns, started + ns);
    traffic->calls++;
    traffic->bytes += count;
    traffic->ns += ns;
    traffic->sizes[size_bin(count)]++;
    traffic->sequential += offset >= last_end;
    traffic->consecutive += offset == last_end;
    if (count) raise_to(&traffic->end, offset + count);
    if (kind == CALL_READ && !count) record->empty_reads++;
    if (kind == CALL_WRITE && count) raise_to(&record->size, offset + count);
}

void record_mapping(struct file_record *record, int64_t offset, size_t size, bool writes, int64_t started)
{
    if (!record) return;
    record->metadata_ns += end_call(record, CALL_MMAP, offset, size, started);
    record->mmaps++;
    record->write_mmaps += writes;
    record->mapped_bytes += size;
}
