/* The node cache's count, and eviction. A job reads through links or copies of its own, so no removal can reach it. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>

#include "cache.h"

/* Names are spread evenly, so a few buckets tell of the whole, and no job waits for a walk over millions of files. */
#define SAMPLE_SIZE 4096

#define SWEEP_WAIT_NS (SECOND / 2)

int cache_lock(struct cache *cache)
{
    /* Each thread opens the folder anew, since a flock belongs to the open file. */
    int fd = openat(cache->settings->folder_fd, ".", O_RDONLY | O_CLOEXEC);
    while (fd >= 0 && flock(fd, LOCK_SH | LOCK_NB)) {
        if (!cache->wait_until_ns) cache->wait_until_ns = clock_ns(CLOCK_MONOTONIC) + SWEEP_WAIT_NS;
        if (clock_ns(CLOCK_MONOTONIC) > cache->wait_until_ns) return close(fd), -1;
        usleep(2000);
    }
    return fd;
}

void cache_release(struct cache *cache, int64_t bytes)
{
    cache->settings->usage->bytes -= bytes;
    cache->settings->usage->files--;
}

void cache_remove(struct cache *cache, const char *name, const struct attributes *object)
{
    int lock = cache_lock(cache);
    if (!unlinkat(cache->settings->folder_fd, name, 0) && lock >= 0) cache_release(cache, object->blocks * 512);
    if (lock >= 0) close(lock);
}

/* Linking and unlinking set the change time, which therefore tells of the last use. What this job has used stays,
 * or a data set larger than the cache would push out each of its files just before it is read again. */
static bool is_spare(struct cache *cache, const char *name, struct attributes *object)
{
    return !read_attributes(cache->settings->folder_fd, name, AT_SYMLINK_NOFOLLOW, object) && S_ISREG(object->mode) &&
           object->links == 1 && object->ctime_ns < cache->started_ns;
}

static void sample_bucket(struct cache *cache, unsigned bucket)
{
    struct victim victim;
    struct attributes object;
    snprintf(victim.name, sizeof victim.name, "%02x/", bucket);
    int fd = openat(cache->settings->folder_fd, victim.name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) return;
    for (struct dirent *found; cache->victim_count < SAMPLE_SIZE && (found = readdir(folder));) {
        if (strlen(found->d_name) != OBJECT_NAME_SIZE - 4) continue;
        strcpy(victim.name + 3, found->d_name);
        if (!is_spare(cache, victim.name, &object)) continue;
        victim.used_ns = object.ctime_ns;
        cache->victims[cache->victim_count++] = victim;
    }
    closedir(folder);
}

static int latest_first(const void *one, const void *other)
{
    int64_t first = ((const struct victim *)one)->used_ns, second = ((const struct victim *)other)->used_ns;
    return (first < second) - (first > second);
}

static void choose_victims(struct cache *cache)
{
    if (!cache->victims && !(cache->victims = malloc(SAMPLE_SIZE * sizeof *cache->victims))) return;
    for (unsigned n = 0; n < BUCKETS && cache->victim_count < SAMPLE_SIZE; n++)
        sample_bucket(cache, cache->next_bucket++ % BUCKETS);
    qsort(cache->victims, cache->victim_count, sizeof *cache->victims, latest_first);
    if (cache->victim_count < SAMPLE_SIZE) return;
    cache->victim_count = SAMPLE_SIZE / 4;
    memcpy(cache->victims, cache->victims + SAMPLE_SIZE * 3 / 4, cache->victim_count * sizeof *cache->victims);
}

static bool evict_one(struct cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    if (!cache->victim_count && !cache->nothing_to_evict) choose_victims(cache);
    bool found = cache->victim_count;
    struct victim victim = found ? cache->victims[--cache->victim_count] : (struct victim){0};
    /* The count may be too high, since objects can be deleted by hand. The next job's sweep puts it right. */
    if (!found && !cache->nothing_to_evict) cache->settings->usage->swept_at = 0;
    cache->nothing_to_evict = !found;
    pthread_mutex_unlock(&cache->lock);

    struct attributes object;
    if (found && is_spare(cache, victim.name, &object)) cache_remove(cache, victim.name, &object);
    return found;
}

bool cache_reserve(struct cache *cache, int64_t bytes)
{
    struct cache_settings *settings = cache->settings;
    if (bytes > settings->byte_limit) return false;
    do {
        if (!take(&settings->usage->bytes, bytes, settings->byte_limit)) continue;
        if (take(&settings->usage->files, 1, settings->file_limit)) return true;
        settings->usage->bytes -= bytes;
    } while (evict_one(cache));
    return false;
}
