/* Evicting copies because the job, or another, needs their space. */
#include "table.h"

#define AT_ONCE (64 << 20)

INDEX_API uint32_t index_give_back(struct index *index, uint32_t tier, int64_t bytes, int64_t inodes)
{
    uint32_t evicted = 0;
    if (!index_has_table(index)) return 0;
    for (uint32_t id = index->head->entry_count; id-- && (bytes > 0 || inodes > evicted);) {
        struct entry *entry = index_entry(index, id);
        int64_t charged = entry->charged;
        bool has_source = entry->source.device != ABSENT_DEVICE; /* else the job has nothing to fall back on */
        if (entry->tier != tier || !has_source || !index_evict(index, id)) continue;
        uint32_t planned = (entry->status & ~STATE_MASK) | PLANNED;
        atomic_compare_exchange_strong(&entry->status, &planned, (planned & ~STATE_MASK) | NO_SPACE);
        bytes -= charged;
        evicted++;
    }
    return evicted;
}

bool index_take_space(struct index *index, int64_t bytes)
{
    struct tier *tier = index->head->tiers;
    while (!take(&tier->bytes, bytes, tier->byte_limit))
        if (!index_give_back(index, 0, tier->bytes + bytes - tier->byte_limit, 1)) return false;
    return true;
}

bool index_relieve(struct index *index, uint64_t device)
{
    uint32_t evicted = 0;
    for (uint32_t tier = 0; tier < index->head->tier_count && tier < MAX_TIERS; tier++)
        if (index->head->tiers[tier].device == device) {
            int64_t quarter = index->head->tiers[tier].bytes / 4;
            evicted += index_give_back(index, tier, quarter < AT_ONCE ? quarter : AT_ONCE, 1);
        }
    return evicted;
}
