/* The threads that serve waiting readers. They work in the job's stead, so they keep its priority. */
#include <linux/futex.h>
#include <stdlib.h>

#include "engine.h"

#define DEMAND_THREADS 8

static _Atomic int64_t started;

static bool is_allowed(const struct meter *meter, int64_t rank) { return !meter->most_threads || rank < meter->most_threads; }

static void *serve_demands(void *argument)
{
    struct worker worker = *(struct worker *)argument;
    struct head *head = worker.index->head;
    int64_t rank = started++;
    for (worker.buffer = aligned_alloc(ALIGNMENT, BUFFER_SIZE); worker.buffer && is_allowed(worker.meter, rank);) {
        uint32_t seen = head->demands_made;
        for (_Atomic uint32_t *slot = head->demands; slot < head->demands + DEMAND_SLOTS; slot++) {
            uint32_t demand = *slot;
            if (!demand || demand & DEMAND_TAKEN || !atomic_compare_exchange_strong(slot, &demand, demand | DEMAND_TAKEN))
                continue;
            if (demand <= head->entry_count) copy_from_backend(&worker, demand - 1);
            *slot = 0;
        }
        KERNEL(futex, &head->demands_made, FUTEX_WAIT, seen, &(struct timespec){.tv_sec = 1}, NULL, 0);
    }
    free(worker.buffer);
    return NULL;
}

/* The pattern must never be freed. */
INDEX_API void demands_start(struct worker *pattern)
{
    struct index *index = pattern->index;
    for (unsigned n = 0; n < DEMAND_SLOTS; n++) index->head->demands[n] = 0;
    started = 0;
    for (unsigned n = 0; n < DEMAND_THREADS && is_allowed(pattern->meter, n) && start_thread(serve_demands, pattern); n++)
        index->head->patience = FULL_PATIENCE;
}
