/* Living beside the compilers' sanitizers. */
#include "sanitizers.h"

#include <link.h>

#include "libc.h"

extern void __asan_init(void) __attribute__((weak));
extern void __msan_init(void) __attribute__((weak));
extern void __tsan_init(void) __attribute__((weak));

bool sanitizer_objects(void)
{
#ifdef __SANITIZE_THREAD__
    return false;
#else
    return __msan_init || __tsan_init;
#endif
}

#ifndef __SANITIZE_THREAD__ /* whose runtime calls dl_iterate_phdr before instrumented code may run */
typedef int visitor(struct dl_phdr_info *, size_t, void *);

struct visit {
    visitor *call;
    void *context;
};

static int visit_others(struct dl_phdr_info *object, size_t size, void *context)
{
    const struct visit *visit = context;
    for (int n = 0; n < object->dlpi_phnum; n++)
        if (object->dlpi_addr + object->dlpi_phdr[n].p_vaddr == (uintptr_t)_DYNAMIC) return 0;
    return visit->call(object, size, visit->context);
}

/* AddressSanitizer ends a program if another library comes before its runtime, since that one might define malloc.
 * This one does not, so it stays off the list until its constructor has run, which is after the runtime's start.
 * The option verify_asan_link_order would be lost to a job that sets options of its own. */
WRAP(int, dl_iterate_phdr, (visitor * call, void *context))
{
    if (!__asan_init || found_every_next) return NEXT(dl_iterate_phdr)(call, context);
    return NEXT(dl_iterate_phdr)(visit_others, &(struct visit){call, context});
}
#endif
