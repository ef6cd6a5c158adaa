/* The threads that serve waiting readers. They work in the job's stead, so they keep its priority. */
#include <linux/futex.h>
#include <stdlib.h>

#include "engine.h"

#define DEMAND_THREADS 8

static void *serve_demands(void *argument)
{
    struct worker worker = *(struct worker *)argument;
    struct head *head = worker.index->head;
    for (worker.buffer = aligned_alloc(ALIGNMENT, BUFFER_SIZE); worker.buffer;) {
        uint32_t seen = head->demands_made;
        for (_Atomic uint32_t *slot = head->demands; slot < head->demands + DEMAND_SLOTS; slot++) {
            uint32_t demand = *slot;
            if (!demand || demand & DEMAND_TAKEN || !atomic_compare_exchange_strong(slot, &demand, demand | DEMAND_TAKEN))
                continue;
            if (demand <= head->entry_count) copy_from_backend(&worker, demand - 1);
            *slot = 0;
        }
        KERNEL(futex, &head->demands_made, FUTEX_WAIT, seen, NULL, NULL, 0);
    }
    return NULL;
}

/* The pattern must never be freed. */
INDEX_API void demands_start(struct worker *pattern)
{
    struct index *index = pattern->index;
    for (unsigned n = 0; n < DEMAND_SLOTS; n++) index->head->demands[n] = 0;
    for (unsigned n = 0; n < DEMAND_THREADS && start_thread(serve_demands, pattern); n++)
        index->head->patience = FULL_PATIENCE;
}
