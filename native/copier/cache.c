/* Files into and out of the node cache. An object is named after its source's attributes, so it is never updated. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <time.h>

#include "cache.h"

INDEX_API struct cache *cache_create(struct cache_settings *settings)
{
    struct cache *cache = malloc(sizeof *cache);
    if (!cache) return NULL;
    *cache = (struct cache){.settings = settings, .started_ns = now_ns(), .next_bucket = mix(getpid())};
    pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

static void name_object(struct cache *cache, const char *path, const struct attributes *source, char *name)
{
    const struct {
        uint64_t salt;
        struct version version;
        uint64_t mode;
    } facts = {cache->settings->salt, VERSION_OF(source), source->mode};
    unsigned long long of_file = hash_text((const char *)&facts, sizeof facts), of_path = hash_text(path, strlen(path));
    snprintf(name, OBJECT_NAME_SIZE, "%02llx/%016llx%016llx", of_path % BUCKETS, of_path, of_file);
}

int cache_open(struct cache *cache, const char *path, const struct attributes *source, struct attributes *object)
{
    char name[OBJECT_NAME_SIZE];
    name_object(cache, path, source, name);
    int fd = openat(cache->settings->folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) return -1;
    if (!read_attributes(fd, "", AT_EMPTY_PATH, object)) {
        /* A job that got hold of its copy's path may have written to it. */
        bool intact = object->mode == (S_IFREG | S_IRUSR) && object->size == source->size && object->mtime_ns == source->mtime_ns;
        if (intact && now_ns() - object->ctime_ns <= cache->settings->age_limit_ns) return fd;
        cache_remove(cache, name, object);
    }
    close(fd);
    return -1;
}

bool cache_link(struct cache *cache, struct copy *copy, const struct attributes *source)
{
    char name[OBJECT_NAME_SIZE], incoming[PATH_MAX];
    name_object(cache, index_source_path(copy->index, copy->id), source, name);
    incoming_path(copy->index, copy->id, incoming);
    return !linkat(cache->settings->folder_fd, name, AT_FDCWD, incoming, 0);
}

static bool send_data(int from, int to, off_t size)
{
    for (off_t at = 0; (at = lseek(from, at, SEEK_DATA)) >= 0;) {
        off_t hole = lseek(from, at, SEEK_HOLE);
        if (hole < 0 || lseek(to, at, SEEK_SET) < 0) return false;
        while (at < hole)
            if (sendfile(to, from, &at, hole - at) <= 0) return false;
    }
    return errno == ENXIO && !ftruncate(to, size);
}

/* Returns 0 or an errno value. */
static int link_object(int folder, const char *from, char *name)
{
    if (!linkat(AT_FDCWD, from, folder, name, AT_SYMLINK_FOLLOW)) return 0;
    if (errno != ENOENT) return errno;
    name[2] = 0;
    mkdirat(folder, name, 0700);
    name[2] = '/';
    return linkat(AT_FDCWD, from, folder, name, AT_SYMLINK_FOLLOW) ? errno : 0;
}

/* The file has no name until it is whole, so a crash leaves nothing. */
static int write_object(int folder, struct copy *copy, char *name)
{
    int fd = openat(folder, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0400);
    if (fd < 0) return errno;
    char link[DESCRIPTOR_LINK_SIZE];
    const struct attributes *source = &copy->entry->source;
    bool written = send_data(copy->fd, fd, source->size) && !set_modification_time(fd, source->mtime_ns);
    int error = written ? link_object(folder, descriptor_link(fd, link), name) : errno;
    close(fd);
    return error;
}

static void add_object(struct cache *cache, struct copy *copy, const char *incoming)
{
    struct cache_settings *settings = cache->settings;
    struct attributes made;
    if (settings->error || read_attributes(copy->fd, "", AT_EMPTY_PATH, &made)) return;
    int64_t bytes = made.blocks * 512;
    if (bytes > settings->allowance || !cache_reserve(cache, bytes)) return;
    settings->allowance -= bytes;

    char name[OBJECT_NAME_SIZE];
    name_object(cache, index_source_path(copy->index, copy->id), &copy->entry->source, name);
    int error = link_object(settings->folder_fd, incoming, name);
    if (error == EXDEV || error == EPERM) error = write_object(settings->folder_fd, copy, name);
    if (error) cache_release(cache, bytes);
    /* Another job may have been first, or `stager clean` may have come by. */
    if (error && error != EEXIST && error != ENOENT) settings->error = error;
}

void cache_store(struct cache *cache, struct copy *copy, const char *incoming)
{
    int lock = cache_lock(cache);
    if (lock < 0) return;
    add_object(cache, copy, incoming);
    close(lock);
}

/* Removes what the cache holds of the files that the job, or anyone else, was seen to change. */
INDEX_API void cache_forget_changed(struct cache *cache, struct index *index)
{
    for (uint32_t id = 0; id < index->head->entry_count; id++) {
        struct entry *entry = index_entry(index, id);
        uint32_t status = entry->status;
        if (state_of(status) != INVALIDATED && state_of(status) != CHANGED && !(status & SPOILT)) continue;
        char name[OBJECT_NAME_SIZE];
        struct attributes object;
        name_object(cache, index_source_path(index, id), &entry->source, name);
        if (!read_attributes(cache->settings->folder_fd, name, AT_SYMLINK_NOFOLLOW, &object)) cache_remove(cache, name, &object);
    }
}
