/* The threads and their two queues: tasks in, results out. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

#include "pack.h"

#define IDLE_SECONDS 2 /* after which a thread gives its place in the process limit back */
#define NEAR 16 /* entries this close in the plan are worth reading together */

struct result {
    uint32_t id, state;
};

struct pool {
    struct worker pattern;
    pthread_mutex_t lock;
    pthread_cond_t work;
    unsigned concurrency, busy;
    _Atomic unsigned threads;
    bool closed, urgent;
    uint64_t submitted, started, finished, collected;
    struct task tasks[QUEUE_SIZE];
    struct result results[QUEUE_SIZE];
};

static enum state perform(struct worker *worker, struct task task)
{
    struct entry *entry = index_entry(worker->index, task.number);
    bool too_late = task.opens_limit && entry->opens >= task.opens_limit && state_of(entry->status) == PLANNED;
    if (too_late && !is_buffered(worker->pack, pack_member(worker, task.number))) return PLANNED;
    return stage_file(worker, task.number);
}

static bool are_near(struct pool *pool, uint64_t first)
{
    return first + 1 < pool->submitted &&
           llabs((int64_t)pool->tasks[first % QUEUE_SIZE].number - pool->tasks[(first + 1) % QUEUE_SIZE].number) <= NEAR;
}

/* A lowered priority cannot be raised again, so a thread of the wrong class makes way for a new one. */
static bool is_wanted(struct pool *pool, struct worker *worker)
{
    int64_t most = worker->meter->most_threads;
    return !pool->closed && worker->yields == !worker->meter->urgent && (!most || pool->threads <= most);
}

static void *work(void *argument)
{
    struct pool *pool = argument;
    struct worker worker = pool->pattern;
    worker.buffer = aligned_alloc(ALIGNMENT, BUFFER_SIZE);
    worker.from_queue = true;
    /* At the job's own priority the copier starves it. The idle class also lets a waking job cut in at once. */
    if ((worker.yields = !worker.meter->urgent)) {
        setpriority(PRIO_PROCESS, syscall(SYS_gettid), 19);
        sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    }

    pthread_mutex_lock(&pool->lock);
    while (worker.buffer && is_wanted(pool, &worker)) {
        if (pool->started == pool->submitted || pool->busy >= pool->concurrency) {
            struct timespec until = {time(NULL) + IDLE_SECONDS, 0};
            if (pthread_cond_timedwait(&pool->work, &pool->lock, &until) && pool->started == pool->submitted) break;
            continue;
        }
        worker.in_sequence = are_near(pool, pool->started) || (pool->started && are_near(pool, pool->started - 1));
        struct task task = pool->tasks[pool->started++ % QUEUE_SIZE];
        pool->busy++;
        pthread_mutex_unlock(&pool->lock);
        enum state state = perform(&worker, task);
        meter_cpu(&worker);
        pthread_mutex_lock(&pool->lock);
        pool->busy--;
        pool->results[pool->finished++ % QUEUE_SIZE] = (struct result){task.number, state};
    }
    pool->threads--;
    pthread_mutex_unlock(&pool->lock);
    free(worker.buffer);
    return NULL;
}

bool start_thread(void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 512 << 10);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_t thread;
    bool added = !pthread_create(&thread, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return added;
}

/* A pool is never freed: a thread that hangs in the source may come back to it at any time. */
INDEX_API struct pool *pool_create(const struct worker *pattern)
{
    struct pool *pool = calloc(1, sizeof *pool);
    if (!pool) return NULL;
    pool->pattern = *pattern;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work, NULL);
    return pool;
}

INDEX_API void pool_close(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->closed = true;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->work);
}

/* Queues the tasks and lets `concurrency` threads work at once. False if they need one and none can start. */
INDEX_API bool pool_submit(struct pool *pool, const struct task *tasks, unsigned count, unsigned concurrency)
{
    pthread_mutex_lock(&pool->lock);
    for (unsigned n = 0; n < count; n++) pool->tasks[pool->submitted++ % QUEUE_SIZE] = tasks[n];
    pool->concurrency = concurrency;
    uint64_t outstanding = pool->submitted - pool->finished;
    unsigned wanted = outstanding < concurrency ? outstanding : concurrency, busy = pool->busy;
    pthread_mutex_unlock(&pool->lock);

    struct meter *meter = pool->pattern.meter;
    if (meter->most_threads && wanted > meter->most_threads) wanted = meter->most_threads;
    if (pool->urgent != !!meter->urgent || (meter->most_threads && pool->threads > meter->most_threads))
        pthread_cond_broadcast(&pool->work);
    pool->urgent = meter->urgent;
    for (; busy < wanted; busy++) pthread_cond_signal(&pool->work);
    for (unsigned threads = pool->threads; threads < wanted; threads++) {
        pool->threads++;
        if (!start_thread(work, pool)) return --pool->threads > 0;
    }
    return true;
}

INDEX_API unsigned pool_collect(struct pool *pool, struct result results[QUEUE_SIZE])
{
    unsigned count = 0;
    pthread_mutex_lock(&pool->lock);
    while (pool->collected < pool->finished) results[count++] = pool->results[pool->collected++ % QUEUE_SIZE];
    pthread_mutex_unlock(&pool->lock);
    return count;
}
