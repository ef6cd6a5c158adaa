#include "process.h"

#include <stdlib.h>

#include "hidden_store.h"
#include "output_folder.h"
#include "recording.h"
#include "sanitizers.h"

unsigned set_up_process(void)
{
    static atomic_flag begun;
    if (!environ || (sanitizer_objects() && !found_every_next) || atomic_flag_test_and_set(&begun)) return 0;
    int errno_before = errno;
    unsigned roles = SET_UP;
    memory_owner = getpid();
    const char *folder = secure_getenv("STAGER_JOB");
    if (folder && *folder && index_attach(&job, folder) == 0) {
        atomic_fetch_add(&job.head->processes, 1);
        note_store(folder);
        roles |= STAGED;
    }
    if (!sanitizer_objects()) {
        roles |= set_up_recorder(roles & STAGED ? folder : NULL) | set_up_outputs();
    } else if (roles & STAGED) {
        index_note_unserved(&job, program_invocation_name, UNSERVED_SANITIZED);
        roles = SET_UP;
    }
    atomic_store_explicit(&process_roles, roles, memory_order_release);
    errno = errno_before;
    return roles;
}
