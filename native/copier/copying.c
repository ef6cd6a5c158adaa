/* Reading one source file into a copy. */
#include <sys/vfs.h>
#include <time.h>

#include "engine.h"

#define HOLE_SIZE 4096
#define BURST_NS 100000000
#define WORTH_SLEEPING_NS 50000000

static void wait_for_tokens(_Atomic int64_t *spent_until_ns, int64_t amount, int64_t per_second)
{
    if (!per_second) return;
    int64_t oldest = clock_ns(CLOCK_MONOTONIC) - BURST_NS, spent = *spent_until_ns, due;
    do due = (spent > oldest ? spent : oldest) + amount * 1e9 / per_second;
    while (!atomic_compare_exchange_weak(spent_until_ns, &spent, due));
    if (due > oldest + BURST_NS)
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){due / 1000000000, due % 1000000000}, NULL);
}

void meter_read(struct meter *meter, int64_t bytes)
{
    wait_for_tokens(meter->next_read_ns, bytes, meter->bytes_per_second);
    meter->bytes_read += bytes;
}

void meter_request(struct meter *meter) { wait_for_tokens(&meter->next_request_ns, 3600, meter->requests_per_hour); }

void meter_cpu(struct worker *worker)
{
    int64_t cap = worker->yields ? worker->meter->cpu_ns_per_second : 0, before = worker->metered_ns;
    worker->metered_ns = cap ? clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    if (cap && before) wait_for_tokens(&worker->meter->next_cpu_ns, worker->metered_ns - before, cap);
}

int inspect_afresh(struct worker *worker, uint32_t id, struct attributes *source)
{
    /* No open follows, which is when NFS would drop attributes that hide another node's write. Which file system it is
     * shows only in the answer, so the file before stands for it. */
    static _Atomic unsigned usual;
    const char *path = index_source_path(worker->index, id);
    bool watches = index_entry(worker->index, id)->check != CHECK_OPEN;
    int flags = coherent_stat(usual);
    meter_request(worker->meter);
    int error = inspect_source(worker->index, path, flags, watches, source);
    unsigned found = error ? 0 : file_system_of(worker->index, path, source->device);
    if (!error) usual = found;
    if (!flags && coherent_stat(found)) error = inspect_source(worker->index, path, AT_STATX_FORCE_SYNC, watches, source);
    return -error;
}

static bool is_zero(const char *data, size_t length) { return !*data && !memcmp(data, data + 1, length - 1); }

/* Many network file systems report no holes, so zeros are looked for as well. */
enum state copy_write_sparsely(struct copy *copy, const char *data, size_t length, int64_t offset)
{
    enum state state = READY;
    size_t start = 0;
    for (size_t at = 0; at < length && state == READY; at += HOLE_SIZE) {
        if (!is_zero(data + at, length - at < HOLE_SIZE ? length - at : HOLE_SIZE)) continue;
        if (at > start) state = copy_write(copy, data + start, at - start, offset + start);
        start = at + HOLE_SIZE;
    }
    return state == READY && start < length ? copy_write(copy, data + start, length - start, offset + start) : state;
}

bool looks_sparse(const struct attributes *source) { return source->blocks * 512 + HOLE_SIZE <= source->size; }

int64_t space_for(const struct attributes *source) { return looks_sparse(source) ? source->blocks * 512 : source->size; }

enum state copy_contents(struct worker *worker, struct copy *copy, int fd, const struct attributes *source,
                         struct meter *meter_or_null)
{
    bool sparse = looks_sparse(source);
    for (int64_t offset = 0; offset < source->size;) {
        off_t data = sparse ? lseek(fd, offset, SEEK_DATA) : offset;
        if (data >= source->size || (data < 0 && errno == ENXIO)) break;
        if (data > offset) offset = data;

        int64_t wanted = source->size - offset < BUFFER_SIZE ? source->size - offset : BUFFER_SIZE;
        if (meter_or_null) meter_read(meter_or_null, wanted);
        ssize_t got = pread(fd, worker->buffer, wanted, offset);
        if (got <= 0) return got ? copy_abandon(copy, FAILED, errno) : copy_abandon(copy, CHANGED, 0);
        enum state state = (sparse ? copy_write_sparsely : copy_write)(copy, worker->buffer, got, offset);
        if (state != READY) return state;
        if ((offset += got) < source->size) meter_cpu(worker);
    }
    return READY;
}

static enum state transfer(struct worker *worker, struct copy *copy, int fd, const struct attributes *source)
{
    write_back(fd);
    enum state state = copy_contents(worker, copy, fd, source, worker->meter);
    if (state != READY) return state;
    copy->entry->read_day = today();
    struct attributes after;
    int error = -read_attributes(fd, "", AT_EMPTY_PATH, &after);
    if (error) return copy_abandon(copy, FAILED, error);
    bool is_same = source->device == after.device && same_version(VERSION_OF(source), VERSION_OF(&after));
    return is_same ? copy_publish(copy) : copy_abandon(copy, CHANGED, 0);
}

/* Their files have no blocks, which spares other sources a request. */
static bool on_kernel_file_system(const char *path, const struct attributes *source)
{
    struct statfs system;
    return !source->blocks && !statfs(path, &system) && is_kernel_type(system.f_type);
}

enum state copy_source_failed(struct copy *copy, int error)
{
    return copy_abandon(copy, error == ENOENT || error == ENOTDIR ? MISSING : FAILED, error);
}

/* A stamp from a clock that is ahead of ours never looks old, but has settled once it has stood for long enough. */
static bool has_settled(struct copy *copy, const char *path, const struct attributes *source)
{
    struct entry *entry = copy->entry;
    int64_t wait = unsettled_ns(VERSION_OF(source), file_system_of(copy->index, path, source->device));
    if (wait <= WORTH_SLEEPING_NS) { /* the look at the source after the copy tells if it has stood */
        if (wait) usleep(wait / 1000 + 1);
        return true;
    }
    if (copy->was_unsettled && same_version(VERSION_OF(source), VERSION_OF(&entry->source)))
        return clock_ns(CLOCK_MONOTONIC) >= entry->due_ns;
    set_source(entry, source);
    entry->due_ns = clock_ns(CLOCK_MONOTONIC) + wait;
    return false;
}

enum state copy_file(struct worker *worker, struct copy *copy, int stat_flags)
{
    /* Looked at before it is opened, since merely opening a FIFO or a device has effects. */
    const char *path = index_source_path(copy->index, copy->id);
    struct attributes source;
    meter_request(worker->meter);
    int error = -inspect_source(copy->index, path, stat_flags, copy->entry->check != CHECK_OPEN, &source);
    if (error) return copy_source_failed(copy, error);
    if (!S_ISREG(source.mode) || on_kernel_file_system(path, &source)) return copy_abandon(copy, IRREGULAR, 0);
    if (is_too_large(worker->meter, copy, source.size)) return copy_abandon(copy, TOO_LARGE, 0);
    if (!has_settled(copy, path, &source)) return copy_abandon(copy, UNSETTLED, 0);

    copy->cache = worker->cache;
    enum state state = copy_create(copy, &source, space_for(&source));
    if (state != READY) return state;
    if (!begin_source_use(copy->entry)) return copy_abandon(copy, INVALIDATED, 0);
    int64_t started = clock_ns(CLOCK_MONOTONIC);
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0) return end_source_use(copy->entry), copy_source_failed(copy, errno);
    worker->meter->files_opened++;
    state = transfer(worker, copy, fd, &source);
    close(fd);
    end_source_use(copy->entry);
    int64_t taken = clock_ns(CLOCK_MONOTONIC) - started;
    _Atomic int64_t *quickest = &copy->index->head->quickest_read_ns;
    if (state == READY && !(copy->entry->file_system & FS_LOCAL) && (!*quickest || taken < *quickest)) *quickest = taken;
    return state;
}
