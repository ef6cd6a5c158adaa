/* Descriptors and mappings on a copy follow its source when that is rewritten in place. */
#ifndef PRELOAD_REWRITES_H
#define PRELOAD_REWRITES_H

#include "process.h"

#define AT_POSITION (-1)

extern _Atomic uint32_t rewrites_followed;

void leave_rewritten_copies(void);

/* Puts the source in the place of the copy open here, at the same offset, and does so for its duplicates. */
void leave_copy(int fd);

/* The same for each descriptor on a copy of this file; with `shared_too`, even for those that would stop sharing their
 * offset with another process. */
void leave_copies_of(const struct stat *source, bool shared_too);

static inline void follow_rewrites(void)
{
    if (process_is(STAGED) && job.head->rewrites != rewrites_followed) leave_rewritten_copies();
}

/* For a descriptor or mapping that was made after follow_rewrites last went through them. */
static inline void follow_rewrites_again(void)
{
    rewrites_followed = 0;
    follow_rewrites();
}

/* Makes sure that these bytes, and the size, are current behind the descriptor. Pass the result to read_unlock. */
struct seat *begin_read(int fd, int64_t offset, size_t size);

/* Call after writing through a descriptor: open copies of its file get these bytes. */
void write_through(int fd, int64_t offset, int64_t count);

/* Call before closing a descriptor: they get what it wrote unseen, through stdio or a mapping. */
void finish_writing(int fd);
void sync_writing(int fd); /* the same after fsync */

/* Call after truncating the file, or before removing a name by which its readers would have found it. */
void refresh_copies_of(const struct stat *source);

#endif
