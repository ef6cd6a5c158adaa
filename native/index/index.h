/* The index: one file per job and node, mapped by the copier, the preload library and the resolver alike.
 *
 * Its head exists before the job starts; the table of planned files is appended once the plan is ready.
 * Nothing here takes a lock, allocates or changes errno, and system calls are made directly, so every
 * function may be called from a libc wrapper, a signal handler or a forked child.
 */
#ifndef STAGER_INDEX_H
#define STAGER_INDEX_H

#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* libstager.so exports these for ctypes; the preload library keeps them to itself. */
#ifndef INDEX_API
#define INDEX_API __attribute__((visibility("default")))
#endif

#define INDEX_VERSION 3
#define MAX_TIERS 4
#define MAX_ALIASES 32
#define MAX_COHERENT_MOUNTS 64
#define MAX_UNSERVED 8
#define NO_ENTRY UINT32_MAX
#define DEMAND_SLOTS 63
#define DEMAND_TAKEN 0x80000000u
#define FULL_PATIENCE 16

enum check { CHECK_STEP, CHECK_OPEN, CHECK_NEVER };

enum agent_state { AGENT_CREATED, AGENT_PLANNING, AGENT_COPYING, AGENT_IDLE, AGENT_FINISHED, AGENT_DEGRADED };

enum state {
    PLANNED,
    COPYING,
    READY,
    REMOVING,
    INVALIDATED, /* the job changed the source */
    CHANGED,   /* something else did */
    MISSING,
    FAILED,
    NO_SPACE,
    IRREGULAR, /* a folder, FIFO or device */
    LOST,      /* the copy would not open */
    TOO_LARGE, /* for the policy, which was applied before the size was known */
    UNSETTLED, /* its time stamps are too young to prove anything */
    OTHER_NAME, /* of a file that another entry has copied */
    /* No entry has these, under which misses are counted: */
    LOCKED,        /* the job takes record locks on the file */
    OPENED_TO_CREATE,
    OPENED_DIRECT, /* with O_DIRECT, whose rules differ on the copy's file system */
    STATE_COUNT
};

/* An entry's status is its state, these flags, and above them a count of the copies made of it. */
#define STATE_MASK 0x0fu
#define PINNED 0x10u  /* the resolver gave out the copy's path */
#define WRITTEN 0x20u /* the job changed the bytes in place, so open descriptors on the copy are out of date */
#define SPOILT 0x40u  /* the job changed the source while it was being copied, so discard the copy */
#define TOLD 0x80u    /* the head's `rewrites` has grown since WRITTEN was set, so readers will notice */
#define GONE 0x100u   /* the job removed the source's last name, so its inode number may be another file's */
#define HELD 0x200u   /* the copy is out of use, but kept for those who still have it open */
#define RECORD_LOCKED 0x400u
#define SEARCHED 0x800u /* the source has left its name, and its folder was searched for it in vain */
#define MAPPED 0x1000u
#define NEXT_COPY 0x2000u

/* What is known of the file system that a source lies on. */
enum { FS_KNOWN = 1, FS_LOCAL = 2, FS_COHERENT = 4, FS_NO_ATIME = 8, FS_FUSE = 16 };

/* A reader marks its copy as open by locking a byte from here on. The lock lasts as long as the open file does,
 * through dup, fork and mmap. */
#define FIRST_HOLD_BYTE (1LL << 62)

#define ABSENT_DEVICE UINT32_MAX /* of a file that only a pack holds */

enum { CHANGED_BYTES = 1, CHANGED_NAMES = 2 };

#define SCRATCH_ERROR 0x8000u /* added to an entry's errno when the fault was not the source's */

struct attributes {
    uint64_t device, inode;
    int64_t size, blocks;
    int64_t atime_ns, mtime_ns, ctime_ns, btime_ns;
    uint32_t mode, uid, gid, links, block_size;
    uint32_t is_symlink; /* the planned name is a link; the rest describes its target */
};

struct entry {
    _Atomic uint32_t status;
    _Atomic uint32_t checked; /* the generation in which the source last matched */
    _Atomic uint32_t opens;   /* hits and misses */
    _Atomic uint16_t error;
    _Atomic uint16_t tier;
    uint64_t path; /* offset among the names */
    _Atomic int64_t charged;
    _Atomic int64_t due_ns;     /* monotonic: when an open copy is next checked, or an UNSETTLED file is tried again */
    _Atomic uint64_t refreshed; /* stands for the version that the copy holds; 0 if that is unsure */
    uint64_t birth;             /* tells the source from a later file with the same inode number; 0 if unknown */
    uint64_t copy_inode;
    _Atomic uint32_t refreshes;
    _Atomic int32_t source_users; /* threads of stager that have the source open */
    _Atomic uint16_t read_day; /* on which the source was last read, in days since 1970 */
    _Atomic uint8_t check;     /* the job's, unless the file is declared immutable */
    uint8_t file_system;       /* FS_ flags */
    struct attributes source;
};

struct tier {
    char folder[1024]; /* copies lie at folder + "/files" + source path */
    uint64_t device;
    int64_t block_size, byte_limit, inode_limit;
    _Atomic int64_t bytes, inodes, hits;
    int64_t reserve; /* bytes of the disk that no copy may take */
};

/* Another spelling of a planned folder: what the kernel calls it once links are resolved. */
struct alias {
    uint64_t resolved, planned; /* offsets among the names */
    _Atomic uint32_t checked;
};

enum unserved_kind { UNSERVED_NONE, UNSERVED_STATIC, UNSERVED_SET_ID, UNSERVED_NARROW, UNSERVED_SANITIZED, UNSERVED_UNLOADED };

/* A program of the job that the preload library cannot serve. */
struct unserved {
    _Atomic uint32_t key;  /* a hash of the name; 0 in a free slot */
    _Atomic uint32_t kind; /* set once the name is whole */
    char name[56];
};

/* What the agent tells the processes that wait for it or write the summary. */
struct agent_status {
    int64_t heartbeat;
    int64_t settled_generation; /* in this generation the copier can do no more */
    int64_t state;              /* an enum agent_state; IDLE is not stored, but follows from the field above */
    int64_t hurry_until; /* until then the job is waiting, so the copier does not yield to it */
    int64_t planned_files;
    int64_t planned_bytes; /* 0 if some sizes are unknown */
    int64_t size_limit;
    int64_t serial_source_ms, busy_cores_ms; /* time spent backing off, by cause */
    int64_t evicted_files;
    int64_t progress; /* grows while the source answers */
    int64_t messages_taken;
    int64_t stalled; /* the source has stopped answering */
    int64_t first_run; /* the job has a name and no history, so no plan is due */
    int64_t no_data_known; /* its earlier runs read no data */
    char cause[1024];  /* of the first fault */
};

/* Why the job had to ask shared storage itself. */
enum wait_cause { WAIT_MISSES, WAIT_UNPLANNED, WAIT_UPDATES, WAIT_LOOK_UPS, WAIT_COUNT };

struct waiting {
    _Atomic int64_t requests, bytes, ns;
};

#define STARTUP_LIST_LIMIT (16 << 20)

struct head {
    char magic[8];
    uint32_t version, check, tier_count, alias_count;
    uint64_t entry_capacity, names_size, names_used, changed_words;
    _Atomic uint64_t entry_count;   /* grows until the table is complete */
    _Atomic uint32_t is_complete;
    _Atomic uint64_t size;          /* of the whole file; 0 until the table is there */
    _Atomic uint32_t generation;         /* grows with each job step, and when the job moves a planned folder */
    _Atomic uint32_t folder_moves;  /* of any folder or symbolic link */
    _Atomic uint32_t rewrites;      /* how often WRITTEN was set: one load tells that no descriptor is out of date */
    _Atomic uint32_t processes;     /* that loaded the preload library */
    _Atomic int64_t hits, misses[STATE_COUNT];
    _Atomic int64_t early_opens;    /* read-only opens that found no entry before the table was complete */
    _Atomic int64_t ready_files, ready_bytes, copied_files, copied_bytes;
    _Atomic uint32_t regions, regions_begun; /* `stager.profile` blocks: open now, and ever */
    int64_t recording_limit;
    _Atomic int64_t region_losses; /* how often a region's records found no space */
    int64_t first_byte_limit;      /* of the first tier, whose limit moves later; it sizes the queue of hints */
    _Atomic int64_t from_pack, from_cache, outdated_members;
    _Atomic int64_t job_changes;    /* what kinds of change the job has made to any file */
    _Atomic int64_t patience;       /* credit for waits on a backend, spent by those that fail; 0: not known yet */
    _Atomic int64_t awaited_until;  /* monotonic nanoseconds until which look-ups wait for `patience`, under: */
    char awaited_folder[256];
    _Atomic int64_t check_ns, slow_checks; /* of the readers' checks that had to ask a server */
    _Atomic uint32_t slowly_checked;       /* the entry of the last of them */
    _Atomic uint32_t moved_generation;          /* the generation that the job's last rename of a planned folder began */
    struct waiting waiting[WAIT_COUNT];
    _Atomic int64_t bandwidth_spent_ns; /* the token bucket that copying, warming and draining share */
    _Atomic int64_t shared_hits;      /* the hits whose source is not local */
    _Atomic int64_t quickest_read_ns; /* the least that the copier took to open and read a file there */
    _Atomic int64_t startup_space;    /* bytes by which the start-up list may still grow */
    int64_t startup_began_ns;         /* a file that changed later is the job's output, on whichever node */
    struct agent_status agent;
    struct tier tiers[MAX_TIERS];
    struct alias aliases[MAX_ALIASES];
    struct unserved unserved[MAX_UNSERVED];
    _Atomic uint32_t demands_made, demands[DEMAND_SLOTS]; /* each an entry's number plus one */
    _Atomic uint64_t view;          /* of the file system, as the copier has it; see views.c */
    uint64_t hold_byte;             /* the job's own, since jobs share the files of the node cache */
    uint64_t coherent_devices[MAX_COHERENT_MOUNTS];
    _Atomic uint32_t watched_removals;
    _Atomic uint32_t changed_is_full, watched_is_full;
    _Atomic uint64_t walked[1024];  /* folders whose ancestors are being watched */
    _Atomic uint64_t changed[];     /* the set of files that the job has changed; then as many keys of early opens */
};

/* One process's view. Zeroed memory is a valid, detached view. */
struct index {
    struct head *head;
    _Atomic(struct head *) whole; /* a second mapping, with the table */
    size_t head_size;
    uint64_t identity; /* a hash of the file's device and inode */
    char file[PATH_MAX];
};

/* Maps FOLDER/index; keeps no descriptor. Returns 0 or an errno value (EPROTO: another version, or damaged). */
INDEX_API int index_attach(struct index *, const char *folder);
INDEX_API void index_detach(struct index *);

/* Whether the table is there. Maps it on the first call that finds it. */
INDEX_API bool index_has_table(struct index *);

/* Whether it also holds the whole plan. Until then, any file may yet turn out planned. */
bool index_is_complete(struct index *);

/* The entry for a path as open(2) would take it, or NO_ENTRY. Most other files cost a hash and no system call. */
INDEX_API uint32_t index_find(struct index *, int folder_fd, const char *path);

struct found_file {
    uint32_t id, status;
};

/* The entry for the file that `path` leads to under whatever name, or NO_ENTRY. If it has been opened, as `fd`, that
 * asks nothing of a server for an unplanned file; with -1 the path is looked up. `flags` are open's. */
INDEX_API uint32_t index_find_file(struct index *, int fd, int folder_fd, const char *path, int flags, struct found_file *);

/* Whether the last file like this one was found that way, so that a look-up will probably spare an open. */
INDEX_API bool index_expects_other_name(const char *path);

/* As index_reopen and index_pin, for the very copy that was found. The pinned path has the base name of `path`. */
INDEX_API int index_open_found(struct index *, const struct found_file *, int flags);
INDEX_API bool index_pin_found(struct index *, const struct found_file *, const char *path, char copy[PATH_MAX]);

/* The entry whose copy has this absolute path, or NO_ENTRY. */
INDEX_API uint32_t index_find_copy(struct index *, const char *path);

INDEX_API struct entry *index_entry(struct index *, uint32_t id);
INDEX_API const char *index_source_path(struct index *, uint32_t id);

/* Whether the copy may stand in for its source now. Checks the source if the entry's `check` asks for that. */
INDEX_API bool index_current(struct index *, uint32_t id, struct attributes *source_or_null);

/* Opens the copy and counts a hit, or returns -1 and counts a miss. `flags` must be read-only. */
INDEX_API int index_open(struct index *, uint32_t id, int flags);

/* As index_open, without counting. */
int index_reopen(struct index *, uint32_t id, int flags);

/* Pins the copy and writes its path, counting a hit; or returns false. */
INDEX_API bool index_pin(struct index *, uint32_t id, char path[PATH_MAX]);

/* Counts an open of a planned file: a hit, or a miss under the entry's state. */
INDEX_API void index_count(struct index *, uint32_t id, bool hit);

void index_count_miss(struct index *, uint32_t id, enum state why);

/* Notes a read-only open made before the table is there, which counts as a miss if the file turns out planned. */
INDEX_API void index_note_early_open(struct index *, int folder_fd, const char *path);

INDEX_API bool index_copy_path(struct index *, uint32_t id, char path[PATH_MAX]);

/* The job is changing this regular file: invalidate its copies under every name, and make no more.
 * `in_place` means that its bytes change, not only its name or attributes. Works before the table is there. */
INDEX_API void index_file_changes(struct index *, uint64_t device, uint64_t inode, bool in_place);

/* The disk could not give the copy. Takes it out of use, and has all who have it open move to the source. */
void index_copy_failed(struct index *, uint32_t id, int error);

/* Call before removing a name of this file: waits until stager itself has closed it. NFS and FUSE would otherwise keep
 * it under a hidden name, and its folder could not be removed. */
void index_await_close(struct index *, uint64_t device, uint64_t inode);

/* The job is taking a record lock on this file, which only the source can hold. */
void index_file_is_locked(struct index *, uint64_t device, uint64_t inode);

/* A file has an entry for each planned name. Start with `probe` at 0; the end is NO_ENTRY. */
uint32_t index_next_entry_of(struct index *, uint64_t device, uint64_t inode, uint64_t *probe);

/* Whether the job may have a copy of this file open. */
INDEX_API bool index_was_copied(struct index *, uint64_t device, uint64_t inode);

/* Sets or clears GONE. Returns whether that changed anything. */
INDEX_API bool index_mark_gone(struct index *, uint64_t device, uint64_t inode, bool gone);

/* The job has just renamed, removed or changed the permissions of this folder or symbolic link. If a copied
 * file's path leads through it, every copy is checked again before its next use. */
void index_folder_changed(struct index *, const struct stat *before, bool removed);

/* Opens the very file that was copied, under whatever name it has got since. A negative errno if that fails. */
int index_open_source(struct index *, uint32_t id, int flags);

/* The same, trying this name first. */
int index_open_source_as(struct index *, uint32_t id, const char *path, int flags);

/* Whether this descriptor is on the very file that was copied. */
bool index_is_source(struct index *, uint32_t id, int fd);

/* For a copy that is open somewhere: compares it with its source now, and sets WRITTEN if that has changed in place. */
void index_check_open_copy(struct index *, uint32_t id);

/* Removes a HELD copy if no one has it open any more. Returns whether it is still there. */
bool index_still_held(struct index *, uint32_t id);

/* Removes a READY copy that is neither open nor pinned. */
INDEX_API bool index_evict(struct index *, uint32_t id);

/* Evicts a tier's copies, from the end of the plan, until so much is free. Returns how many went. */
INDEX_API uint32_t index_give_back(struct index *, uint32_t tier, int64_t bytes, int64_t inodes);

/* Charges the first tier for something other than a copy, and evicts copies if that needs their space. */
bool index_take_space(struct index *, int64_t bytes);

/* This device is full. Returns whether copies on it were evicted. */
bool index_relieve(struct index *, uint64_t device);

#define WHOLE_FILE INT64_MAX

/* Gives a HELD copy the size that the open source has now, and these bytes of it. False if that failed. */
bool index_refresh(struct index *, uint32_t id, int source, int64_t offset, int64_t length);

/* Call before a program is started. A name without a slash is looked for in the folders, which are listed as in PATH. */
INDEX_API void index_note_program(struct index *, const char *name, const char *folders_or_null, bool is_preloaded);
void index_note_unserved(struct index *, const char *path, enum unserved_kind);

/* The rename journal, by which a source is found that the job has moved. Call journal_begin before the rename or link;
 * it gives NULL if nobody can need the record. */
struct rename *journal_begin(struct index *, int folder, const char *path, const struct stat *moved);
void journal_finish(struct index *, struct rename *, int folder, const char *path, bool succeeded);

/* Notes the real name of the file or folder that this path leads to: the planned name may not outlive it. */
void journal_name(struct index *, int folder, const char *path);

#endif
