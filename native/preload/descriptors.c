#include "descriptors.h"

#include "output_folder.h"

#define PAGE_SLOTS 1024
#define PAGE_COUNT 1024

static _Atomic(struct descriptor *) pages[PAGE_COUNT];
_Atomic int descriptor_limit;
_Atomic uint32_t sharings = 1;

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

void note_other_name(struct descriptor *known, int folder, const char *path)
{
    if (!known->other_name) known->other_name = map_memory(PATH_MAX);
    if (known->other_name && !make_absolute(folder, path, known->other_name)) *known->other_name = 0;
}

void drop_lock(struct descriptor *known)
{
    if (known->lock) unmap_memory(atomic_exchange(&known->lock, NULL), 1);
}

void close_output(struct descriptor *known, int closing)
{
    uint64_t output = known->output ? atomic_exchange(&known->output, 0) : 0;
    if (!output || output % (1 << PID_BITS) != (uint64_t)memory_owner) return; /* a forked child's parent still has it */
    for (int fd = 0; fd < descriptor_limit; fd++)
        if (known_descriptor(fd) && known_descriptor(fd)->output == output) return;
    struct stat status;
    bool is_same = closing >= 0 && stat_descriptor(closing, &status) && status.st_ino << PID_BITS == output - memory_owner;
    uint64_t mtime_ns = is_same ? status.st_mtim.tv_sec * SECOND + status.st_mtim.tv_nsec : 0;
    atomic_compare_exchange_strong(writer_slot(output >> PID_BITS), &output, mtime_ns);
}

static bool says_anything(const struct descriptor *known)
{
    return known && (known->entry || known->lineage || known->lock || known->wait_cause || known->output || known->writes_source || known->record_locked);
}

void forget_descriptor(int fd)
{
    struct descriptor *known = known_descriptor(fd);
    if (!says_anything(known) || memory_is_borrowed()) return;
    drop_lock(known);
    close_output(known, fd);
    known->sharings = known->wait_cause = 0;
    known->is_own = known->was_read = known->writes_source = known->record_locked = false;
    known->seems_direct = false;
    if (known->other_name) *known->other_name = 0;
    known->entry = 0;
    known->lineage = 0;
    known->is_stream = false;
}

void note_duplicate(int original, int duplicate)
{
    if (duplicate < 0 || duplicate == original) return;
    forget_descriptor(duplicate);
    struct descriptor *from = known_descriptor(original), *to;
    if (!says_anything(from) || !(to = descriptor_to_note(duplicate))) return;
    to->entry = from->entry;
    to->seems_direct = from->seems_direct;
    if (from->other_name && *from->other_name) note_other_name(to, AT_FDCWD, from->other_name);
    to->sharings = from->sharings;
    to->output = from->output;
    to->wait_cause = from->wait_cause;
    to->writes_source = from->writes_source;
    to->record = from->record;
    to->offset = from->offset;
    to->last_end = from->last_end;
    to->appends = from->appends;
    to->lineage = from->lineage;
}
