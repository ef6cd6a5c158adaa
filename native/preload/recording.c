/* A node's processes share one file. Each appends chunks to it and maps them, so that a count is in the file as soon as
 * it is made, however the process ends. A chunk is written out as zeros first: a full disk shows then, not as SIGBUS.
 */
#include "recording.h"

#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/uio.h>

#include "recorder.h"

#define MAGIC 0x0043455247545300ULL /* "\0STGREC\0", which no name can hold */
#define SMALLEST_CAPACITY 768
#define LARGEST_CAPACITY (1 << 20)
#define LONGEST_COMMAND 512
#define REGION_BYTES (256 << 20)
#define SPARE_DISK (64 << 20)

static char file[PATH_MAX], incomplete_mark[PATH_MAX];
static struct chunk identity;
static int64_t size_limit, job_start_ns; /* the limit is what the job's budget has set aside already */
static _Atomic(struct chunk *) current[2];
static _Atomic uint64_t capacity_so_far[2];
static _Atomic bool stopped;
bool only_in_regions;

static int64_t number_in(const char *variable)
{
    const char *text = secure_getenv(variable);
    size_t digits = text ? strspn(text, "0123456789") : 0;
    if (!digits || digits > 19 || text[digits]) return -1;
    uint64_t number = 0;
    while (*text) number = number * 10 + (*text++ - '0');
    return number > INT64_MAX / 2 ? -1 : (int64_t)number;
}

static bool open_recording(const char *folder)
{
    static const char *const ranks[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"};
    size_t length = 0;
    if (*folder != '/' && (!getcwd(file, sizeof file - 1) || !(length = strlen(strcat(file, "/"))))) return false;
    if (length + strlen(folder) + sizeof identity.host + 16 > sizeof file) return false;
    gethostname(identity.host, sizeof identity.host - 1);
    char *name = stpcpy(stpcpy(file + length, folder), "/");
    strcpy(stpcpy(incomplete_mark, file), "incomplete");
    strcpy(stpcpy(name, identity.host), ".rec");
    identity.rank = -1;
    for (size_t at = 0; at < sizeof ranks / sizeof *ranks && identity.rank < 0; at++)
        identity.rank = number_in(ranks[at]);
    size_limit = number_in("STAGER_RECORD_LIMIT");
    job_start_ns = number_in("STAGER_RECORD_START");
    if (job_start_ns < 0) job_start_ns = wall_clock();
    restart_recording();
    return true;
}

/* A time in the future shows a file server's clock that runs ahead, and proves nothing. */
bool is_during_job(int64_t ns) { return ns >= job_start_ns && ns <= wall_clock(); }

/* For the profiled regions of a staged job that is not recorded as a whole. */
static OWN_FRAME bool open_job_recording(const char *job_folder)
{
    char folder[PATH_MAX];
    if (strlen(job_folder) + sizeof "/recording" > sizeof folder) return false;
    strcpy(stpcpy(folder, job_folder), "/recording");
    if (!open_recording(folder)) return false;
    size_limit = 0;
    return true;
}

unsigned set_up_recorder(const char *job_folder)
{
    const char *folder = secure_getenv("STAGER_RECORD"), *calls = secure_getenv("STAGER_RECORD_CALLS");
    if (!folder || !*folder || !open_recording(folder)) {
        only_in_regions = job_folder && open_job_recording(job_folder);
        return 0;
    }
    return RECORDED | (calls && !strcmp(calls, "1") ? CALLS_RECORDED : 0);
}

void restart_recording(void)
{
    identity.pid = getpid();
    identity.parent = getppid();
    identity.started_ns = wall_clock();
    for (int kind = FILES_CHUNK; kind <= CALLS_CHUNK; kind++) {
        current[kind] = NULL;
        capacity_so_far[kind] = 0;
    }
}

/* The job keeps the last of the disk, and a write past its file size limit would kill it. */
static bool may_grow(int fd, size_t size)
{
    struct statfs disk;
    struct rlimit limit;
    struct stat status;
    /* A job's own recording lies in /dev/shm, where anyone can take the place of a folder that was deleted. */
    if (!stat_descriptor(fd, &status) || (size_limit >= 0 && status.st_uid != geteuid())) return false;
    int64_t end = status.st_size + size;
    if (KERNEL(fstatfs, fd, &disk) == 0 && disk.f_blocks) {
        uint64_t spare = disk.f_blocks * disk.f_bsize / 10;
        if (disk.f_bavail * disk.f_bsize < size + (spare < SPARE_DISK ? spare : SPARE_DISK)) return false;
    }
    if (KERNEL(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit) == 0 && limit.rlim_cur < (uint64_t)end + 16 * LARGEST_CAPACITY)
        return false;
    if (size_limit < 0 || end <= size_limit) return true;
    /* A region late in a long job still finds space, at the cost of copies. */
    return in_region(process_roles) && end <= job.head->recording_limit + REGION_BYTES && index_take_space(&job, size);
}

static struct chunk *append_zeros(int fd, size_t size)
{
    static char zeros[1 << 16];
    struct iovec parts[LARGEST_CAPACITY / sizeof zeros + 2];
    size_t padded = size + 8, count = 0; /* a write that was cut short may have left the end unaligned */
    for (size_t rest = padded; rest; rest -= parts[count++].iov_len)
        parts[count] = (struct iovec){zeros, rest < sizeof zeros ? rest : sizeof zeros};
    if (!may_grow(fd, padded) || KERNEL(writev, fd, parts, count) != (long)padded) return NULL;
    long start = (KERNEL(lseek, fd, 0L, SEEK_CUR) - padded + 7) & ~7L, lead = start % getauxval(AT_PAGESZ);
    long address = KERNEL(mmap, NULL, lead + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, start - lead);
    return address < 0 ? NULL : (struct chunk *)(address + lead);
}

static size_t read_command(char command[LONGEST_COMMAND])
{
    int fd = KERNEL(openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (fd < 0) return 0;
    long length = KERNEL(read, fd, command, (size_t)LONGEST_COMMAND);
    KERNEL(close, fd);
    return length < 0 ? 0 : length;
}

static void mark_incomplete(void) { KERNEL(mknodat, AT_FDCWD, incomplete_mark, S_IFREG | 0600, 0); }

/* Chunks start small, for processes that touch one file, and grow with what the process has recorded. */
static OWN_FRAME struct chunk *add_chunk(enum chunk_kind kind, size_t needed)
{
    char command[LONGEST_COMMAND];
    size_t command_length = capacity_so_far[kind] ? 0 : read_command(command);
    size_t capacity = needed + SMALLEST_CAPACITY + capacity_so_far[kind] / 2;
    capacity = (capacity < LARGEST_CAPACITY ? capacity : LARGEST_CAPACITY) & ~7UL;
    size_t first_record = (sizeof(struct chunk) + command_length + 7) & ~7UL;
    int fd = KERNEL(openat, AT_FDCWD, file, O_RDWR | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    struct chunk *chunk = fd < 0 ? NULL : append_zeros(fd, first_record + capacity);
    if (fd >= 0) KERNEL(close, fd);
    if (!chunk) {
        stopped = fd != -EMFILE;
        mark_incomplete();
        if (in_region(process_roles)) job.head->region_losses++;
        return NULL;
    }
    capacity_so_far[kind] += capacity;
    memcpy(chunk, &identity, sizeof identity);
    memcpy(chunk + 1, command, command_length);
    chunk->version = RECORDING_VERSION;
    chunk->kind = kind;
    chunk->size = first_record + capacity;
    chunk->first_record = first_record;
    chunk->command_length = command_length;
    chunk->magic = MAGIC;
    return chunk;
}

void *reserve_record(enum chunk_kind kind, uint32_t size, uint32_t name_size, char **name)
{
    for (;;) {
        struct chunk *chunk = current[kind];
        uint64_t taken = chunk ? chunk->taken : 0, records = (uint32_t)taken, names = (taken >> 32) + name_size;
        if (!chunk || chunk->first_record + records + size + names > chunk->size) {
            if ((stopped && !in_region(process_roles)) || !(chunk = add_chunk(kind, size + name_size))) return NULL;
            current[kind] = chunk;
        } else if (atomic_compare_exchange_weak(&chunk->taken, &taken, names << 32 | (records + size))) {
            if (name) *name = (char *)chunk + chunk->size - names;
            return (char *)chunk + chunk->first_record + records;
        }
    }
}
