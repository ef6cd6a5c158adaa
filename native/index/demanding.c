/* Asking for a file that a backend (a pack or the cache) has sooner than its source. This is the one case in which a reader
 * waits for the agent: briefly, at most once for a file, and no more once waiting has stopped paying. */
#include <linux/futex.h>
#include <time.h>

#include "table.h"

#define LONGEST_WAIT_NS 100000000
#define TIMEOUT_COST 4

static _Atomic uint32_t *post_demand(struct head *head, uint32_t id)
{
    for (unsigned n = 0; n < DEMAND_SLOTS; n++) {
        uint32_t none = 0;
        if (!atomic_compare_exchange_strong(&head->demands[n], &none, id + 1)) continue;
        head->demands_made++;
        KERNEL(futex, &head->demands_made, FUTEX_WAKE, 1, NULL, NULL, 0);
        return &head->demands[n];
    }
    return NULL;
}

void await_backends(struct head *head, const char *path)
{
    if (strncmp(path, head->awaited_folder, strnlen(head->awaited_folder, sizeof head->awaited_folder))) return;
    struct timespec now, pause = {.tv_nsec = 1000000};
    /* Counted too, since a container's clock may be another. */
    for (int naps = 0; naps < 1000 && !head->patience; naps++) {
        KERNEL(clock_gettime, CLOCK_MONOTONIC, &now);
        if (now.tv_sec * 1000000000LL + now.tv_nsec >= head->awaited_until) break;
        KERNEL(nanosleep, &pause, NULL);
    }
    head->awaited_until = 0;
}

bool demand_copy(struct index *index, uint32_t id)
{
    struct head *head = index->head;
    struct entry *entry = index_entry(index, id);
    enum state state = state_of(entry->status);
    if (state == READY) return true;
    if (head->patience <= 0 || entry->opens || (state != PLANNED && state != COPYING) || is_object(index, id)) return false;

    _Atomic uint32_t *slot = state == PLANNED ? post_demand(head, id) : NULL;
    long waited = 0;
    while (waited < LONGEST_WAIT_NS && (state = state_of(entry->status)) != READY &&
           (state == COPYING || (slot && (*slot & ~DEMAND_TAKEN) == id + 1))) {
        struct timespec pause = {.tv_nsec = 100000 + waited / 8};
        KERNEL(nanosleep, &pause, NULL);
        waited += pause.tv_nsec;
    }
    bool ready = state_of(entry->status) == READY;
    if (!ready) head->patience -= waited < LONGEST_WAIT_NS ? 1 : TIMEOUT_COST;
    else if (head->patience < FULL_PATIENCE) head->patience++;
    return ready;
}
