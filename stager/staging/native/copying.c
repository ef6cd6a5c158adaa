/* Reading one source file into a copy. */
#include <linux/magic.h>
#include <sys/vfs.h>
#include <time.h>

#include "engine.h"

#define HOLE_SIZE 4096
#define BURST_NS 100000000

void meter_read(struct meter *meter, int64_t bytes)
{
    if (meter->bytes_per_second) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        int64_t oldest = now.tv_sec * 1000000000LL + now.tv_nsec - BURST_NS, spent = meter->next_read_ns, due;
        do due = (spent > oldest ? spent : oldest) + bytes * 1e9 / meter->bytes_per_second;
        while (!atomic_compare_exchange_weak(&meter->next_read_ns, &spent, due));
        if (due > oldest + BURST_NS)
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &(struct timespec){due / 1000000000, due % 1000000000}, NULL);
    }
    meter->bytes_read += bytes;
}

static bool is_zero(const char *data, size_t length) { return !*data && !memcmp(data, data + 1, length - 1); }

/* Many network file systems report no holes, so zeros are looked for as well. */
static enum state write_sparsely(struct copy *copy, const char *data, size_t length, int64_t offset)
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

static bool looks_sparse(const struct attributes *source) { return source->blocks * 512 + HOLE_SIZE <= source->size; }

static enum state transfer(struct worker *worker, struct copy *copy, int fd, const struct attributes *source)
{
    bool sparse = looks_sparse(source);
    for (int64_t offset = 0; offset < source->size;) {
        off_t data = sparse ? lseek(fd, offset, SEEK_DATA) : offset;
        if (data >= source->size || (data < 0 && errno == ENXIO)) break;
        if (data > offset) offset = data;

        int64_t wanted = source->size - offset < BUFFER_SIZE ? source->size - offset : BUFFER_SIZE;
        meter_read(worker->meter, wanted);
        ssize_t got = pread(fd, worker->buffer, wanted, offset);
        if (got <= 0) return got ? copy_abandon(copy, FAILED, errno) : copy_abandon(copy, CHANGED, 0);
        enum state state = (sparse ? write_sparsely : copy_write)(copy, worker->buffer, got, offset);
        if (state != READY) return state;
        offset += got;
    }
    struct attributes after;
    int error = -read_attributes(fd, "", AT_EMPTY_PATH, &after);
    if (error) return copy_abandon(copy, FAILED, error);
    return same_contents(source, &after) ? copy_publish(copy) : copy_abandon(copy, CHANGED, 0);
}

/* What proc, sysfs and cgroup serve is made anew at each read. Their files have no blocks. */
static bool on_kernel_file_system(const char *path, const struct attributes *source)
{
    struct statfs system;
    if (source->blocks || statfs(path, &system)) return false;
    return system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC || system.f_type == CGROUP_SUPER_MAGIC ||
           system.f_type == CGROUP2_SUPER_MAGIC || system.f_type == DEBUGFS_MAGIC || system.f_type == TRACEFS_MAGIC;
}

static enum state source_failed(struct copy *copy, int error)
{
    return copy_abandon(copy, error == ENOENT || error == ENOTDIR ? MISSING : FAILED, error);
}

static enum state copy_file(struct worker *worker, struct copy *copy, int stat_flags)
{
    /* Looked at before it is opened, since merely opening a FIFO or a device has effects. */
    const char *path = index_source_path(copy->index, copy->id);
    struct attributes source;
    int error = -inspect_source(copy->index, path, stat_flags, &source);
    if (error) return source_failed(copy, error);
    if (!S_ISREG(source.mode) || on_kernel_file_system(path, &source)) return copy_abandon(copy, IRREGULAR, 0);
    if (source.size > worker->meter->size_limit) return copy_abandon(copy, TOO_LARGE, 0);

    enum state state = copy_create(copy, &source, looks_sparse(&source) ? source.blocks * 512 : source.size);
    if (state != READY) return state;
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fd < 0) return source_failed(copy, errno);
    worker->meter->files_opened++;
    state = transfer(worker, copy, fd, &source);
    close(fd);
    return state;
}

enum state stage_file(struct worker *worker, uint32_t id)
{
    struct entry *entry = index_entry(worker->index, id);
    struct copy copy;
    if (index_current(worker->index, id, NULL)) return READY;
    /* A file that changes under the first try gets one more, with attributes that are surely fresh. */
    for (int tries = 0; tries < 2 && copy_claim(&copy, worker->index, id); tries++)
        if (copy_file(worker, &copy, tries ? AT_STATX_FORCE_SYNC : 0) != CHANGED) break;
    return state_of(entry->status);
}
