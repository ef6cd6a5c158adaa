#include "descriptors.h"

#include "copies.h"

#define PAGE_SLOTS 1024
#define PAGE_COUNT 1024

static _Atomic(struct descriptor *) pages[PAGE_COUNT];
_Atomic int descriptor_limit;

struct descriptor *known_descriptor(int fd)
{
    if (fd < 0 || fd >= atomic_load_explicit(&descriptor_limit, memory_order_relaxed)) return NULL;
    struct descriptor *page = pages[fd / PAGE_SLOTS];
    return page ? &page[fd % PAGE_SLOTS] : NULL;
}

struct descriptor *descriptor_to_note(int fd)
{
    if (fd < 0 || fd >= PAGE_SLOTS * PAGE_COUNT || memory_is_borrowed()) return NULL;
    if (!pages[fd / PAGE_SLOTS]) {
        struct descriptor *none = NULL, *page = map_memory(PAGE_SLOTS * sizeof *page);
        if (!atomic_compare_exchange_strong(&pages[fd / PAGE_SLOTS], &none, page))
            unmap_memory(page, PAGE_SLOTS * sizeof *page);
    }
    for (int limit = descriptor_limit; limit <= fd;) atomic_compare_exchange_weak(&descriptor_limit, &limit, fd + 1);
    return known_descriptor(fd);
}

void forget_descriptor(int fd)
{
    struct descriptor *known = known_descriptor(fd);
    if (!known || !(known->entry || known->lineage) || memory_is_borrowed()) return;
    close_companion(known);
    known->entry = 0;
    known->lineage = 0;
    known->is_stream = false;
}

void note_duplicate(int original, int duplicate)
{
    if (duplicate < 0 || duplicate == original) return;
    forget_descriptor(duplicate);
    struct descriptor *from = known_descriptor(original), *to;
    if (!from || !(from->entry || from->lineage) || !(to = descriptor_to_note(duplicate))) return;
    to->entry = from->entry;
    to->record = from->record;
    to->offset = from->offset;
    to->last_end = from->last_end;
    to->appends = from->appends;
    to->lineage = from->lineage;
    int companion = checked_companion(from);
    if (companion >= 0 && (companion = KERNEL(fcntl, companion, F_DUPFD_CLOEXEC, FIRST_COMPANION)) >= 0)
        to->companion = companion;
}
