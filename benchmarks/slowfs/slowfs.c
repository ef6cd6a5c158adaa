/* slowfs: show a local directory through FUSE with the delays of shared storage.
 *
 * Metadata requests and reads each wait a fixed latency in one of a few service
 * slots, and all bytes share one link. File data is dropped from the page cache at
 * every open, as for a data set larger than memory, unless keep_cache=1. __init__.py has the presets.
 */
#define FUSE_USE_VERSION 312
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fuse.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#define STATS_PATH "/.slowfs-stats"

static struct options {
    char *source;
    unsigned meta_us, io_us, seek_us, mbps, slots, fail_every, keep_cache, attr_ms;
} opt = {.slots = 64, .attr_ms = 60000};

static int root;
static sem_t slots;
static atomic_ulong stats, opens, listings, reads, read_bytes, writes, written_bytes;

static pthread_mutex_t link_lock = PTHREAD_MUTEX_INITIALIZER;
static long long link_free_at;
static ino_t head_file;
static off_t head_offset;

static long long now_ns(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static void sleep_until(long long ns)
{
    struct timespec t = {ns / 1000000000, ns % 1000000000};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &t, NULL) == EINTR) {}
}

static void wait_in_slot(unsigned us)
{
    if (!us) return;
    while (sem_wait(&slots)) {}
    sleep_until(now_ns() + us * 1000LL);
    sem_post(&slots);
}

/* A transfer that starts far from where the last one ended also pays a seek. */
static void wait_for_transfer(int fd, off_t offset, size_t size)
{
    struct stat st = {0};
    if (opt.seek_us) fstat(fd, &st);
    wait_in_slot(opt.io_us);

    pthread_mutex_lock(&link_lock);
    long long cost = opt.mbps ? size * 1000LL / opt.mbps : 0, now = now_ns();
    off_t jump = offset > head_offset ? offset - head_offset : head_offset - offset;
    if (st.st_ino != head_file || jump > (4 << 20)) cost += opt.seek_us * 1000LL;
    head_file = st.st_ino;
    head_offset = offset + size;
    long long done = link_free_at = (link_free_at > now ? link_free_at : now) + cost;
    pthread_mutex_unlock(&link_lock);
    if (cost) sleep_until(done);
}

static const char *relative(const char *path) { return path[1] ? path + 1 : "."; }
static int is_stats(const char *path) { return path && !strcmp(path, STATS_PATH); }
static int status(int result) { return result < 0 ? -errno : 0; }
static int slow_status(int result)
{
    int code = status(result);
    wait_in_slot(opt.meta_us);
    return code;
}

/* Root serves every user, so what it has just made must be handed to the caller. */
static int hand_over(int result, const char *path)
{
    if (result < 0 || geteuid()) return result;
    struct fuse_context *caller = fuse_get_context();
    struct stat st;
    if (fstatat(root, relative(path), &st, AT_SYMLINK_NOFOLLOW)) return result;
    gid_t group = st.st_gid == getegid() ? caller->gid : st.st_gid; /* a set-group-ID folder has chosen already */
    fchownat(root, relative(path), caller->uid, group, AT_SYMLINK_NOFOLLOW);
    return result;
}

static int slow_getattr(const char *path, struct stat *st, struct fuse_file_info *fi)
{
    if (is_stats(path)) {
        *st = (struct stat){.st_mode = S_IFREG | 0444, .st_nlink = 1};
        return 0;
    }
    if (fi) return status(fstat(fi->fh, st));
    stats++;
    return slow_status(fstatat(root, relative(path), st, AT_SYMLINK_NOFOLLOW));
}

static int slow_create(const char *path, mode_t mode, struct fuse_file_info *fi)
{
    if (is_stats(path)) {
        fi->direct_io = 1;
        fi->fh = -1;
        return 0;
    }
    opens++;
    int fd = openat(root, relative(path), fi->flags & ~(O_DIRECT | O_APPEND), mode);
    fi->fh = fd;
    fi->noflush = 1;
    return slow_status(fi->flags & O_CREAT ? hand_over(fd, path) : fd);
}

/* A file with several names may have grown or shrunk through another since this one's size was cached. */
static int slow_open(const char *path, struct fuse_file_info *fi)
{
    struct stat st;
    int code = slow_create(path, 0, fi);
    fi->keep_cache = opt.keep_cache && !is_stats(path);
    if (!code && !fstat(fi->fh, &st) && st.st_nlink > 1) fuse_invalidate_path(fuse_get_context()->fuse, path);
    return code;
}

static int read_stats(char *buf, size_t size, off_t offset)
{
    if (offset) return 0;
    int length = snprintf(buf, size,
                          "{\"stats\": %lu, \"opens\": %lu, \"listings\": %lu, \"reads\": %lu, "
                          "\"read_bytes\": %lu, \"writes\": %lu, \"written_bytes\": %lu}\n",
                          stats, opens, listings, reads, read_bytes, writes, written_bytes);
    return (size_t)length < size ? length : -EINVAL;
}

static int slow_read(const char *path, char *buf, size_t size, off_t offset, struct fuse_file_info *fi)
{
    if (is_stats(path)) return read_stats(buf, size, offset);
    unsigned long count = ++reads;
    if (opt.fail_every && count % opt.fail_every == 0) return -EIO;
    ssize_t got = pread(fi->fh, buf, size, offset);
    if (got < 0) return -errno;
    read_bytes += got;
    wait_for_transfer(fi->fh, offset, got);
    return got;
}

static int slow_write(const char *path, const char *buf, size_t size, off_t offset, struct fuse_file_info *fi)
{
    int append = fi->flags & O_APPEND && !fi->writepage; /* a mapped page goes back where it came from */
    ssize_t put = pwritev2(fi->fh, &(struct iovec){(void *)buf, size}, 1, offset, append ? RWF_APPEND : 0);
    if (put < 0) return -errno;
    writes++;
    written_bytes += put;
    wait_for_transfer(fi->fh, offset, put);
    return put;
}

static int slow_readdir(const char *path, void *buf, fuse_fill_dir_t fill, off_t offset,
                        struct fuse_file_info *fi, enum fuse_readdir_flags flags)
{
    int fd = openat(root, relative(path), O_RDONLY | O_DIRECTORY);
    if (fd < 0) return -errno;
    listings++;
    DIR *dir = fdopendir(fd);
    struct dirent *entry;
    for (unsigned n = 0; (entry = readdir(dir)); n++) {
        if (n % 1024 == 0) wait_in_slot(opt.meta_us);
        struct stat st = {.st_ino = entry->d_ino, .st_mode = entry->d_type << 12};
        if (fill(buf, entry->d_name, &st, 0, 0)) break;
    }
    closedir(dir);
    return 0;
}

static int slow_readlink(const char *path, char *buf, size_t size)
{
    ssize_t length = readlinkat(root, relative(path), buf, size - 1);
    if (length >= 0) buf[length] = 0;
    return slow_status(length);
}

static int slow_release(const char *path, struct fuse_file_info *fi) { return is_stats(path) ? 0 : status(close(fi->fh)); }
static int slow_fsync(const char *path, int data_only, struct fuse_file_info *fi) { return slow_status(0); }
static int slow_statfs(const char *path, struct statvfs *st) { return status(fstatvfs(root, st)); }
static int slow_mkdir(const char *path, mode_t mode) { return slow_status(hand_over(mkdirat(root, relative(path), mode), path)); }
static int slow_mknod(const char *path, mode_t mode, dev_t device) { return slow_status(hand_over(mknodat(root, relative(path), mode, device), path)); }
static int slow_unlink(const char *path) { return slow_status(unlinkat(root, relative(path), 0)); }
static int slow_rmdir(const char *path) { return slow_status(unlinkat(root, relative(path), AT_REMOVEDIR)); }
static int slow_symlink(const char *target, const char *path) { return slow_status(hand_over(symlinkat(target, root, relative(path)), path)); }

/* libfuse gives each name its own cached attributes, so another name's size or link count can lag. */
static int slow_link(const char *from, const char *to)
{
    int code = slow_status(linkat(root, relative(from), root, relative(to), 0));
    if (!code) fuse_invalidate_path(fuse_get_context()->fuse, from);
    return code;
}

static int slow_chown(const char *path, uid_t user, gid_t group, struct fuse_file_info *fi)
{
    return slow_status(fi ? fchown(fi->fh, user, group) : fchownat(root, relative(path), user, group, AT_SYMLINK_NOFOLLOW));
}

static int slow_rename(const char *from, const char *to, unsigned flags)
{
    return slow_status(renameat2(root, relative(from), root, relative(to), flags));
}

static int slow_chmod(const char *path, mode_t mode, struct fuse_file_info *fi)
{
    return slow_status(fi ? fchmod(fi->fh, mode) : fchmodat(root, relative(path), mode, 0));
}

static int slow_utimens(const char *path, const struct timespec times[2], struct fuse_file_info *fi)
{
    return slow_status(fi ? futimens(fi->fh, times) : utimensat(root, relative(path), times, AT_SYMLINK_NOFOLLOW));
}

static int slow_truncate(const char *path, off_t size, struct fuse_file_info *fi)
{
    int fd = fi ? dup(fi->fh) : openat(root, relative(path), O_WRONLY);
    if (fd < 0) return -errno;
    int code = slow_status(ftruncate(fd, size));
    close(fd);
    return code;
}

static _Thread_local int answering_init;

/* libfuse 3.14 leaves this flag out of its first reply, and the kernel then sends one look-up per folder at a time. */
ssize_t writev(int fd, const struct iovec *parts, int count)
{
    if (answering_init && count == 2) ((struct fuse_init_out *)parts[1].iov_base)->flags |= FUSE_PARALLEL_DIROPS;
    answering_init = 0;
    return syscall(SYS_writev, fd, parts, count);
}

static void *slow_init(struct fuse_conn_info *conn, struct fuse_config *config)
{
    answering_init = 1;
    config->use_ino = 1;
    config->entry_timeout = config->attr_timeout = opt.attr_ms / 1000.0;
    config->negative_timeout = opt.keep_cache ? config->entry_timeout : 0;
    conn->max_background = conn->congestion_threshold = 256;
    conn->want &= ~(FUSE_CAP_READDIRPLUS | FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_AUTO_INVAL_DATA);
    return NULL;
}

int main(int argc, char **argv)
{
#define OPTION(text, field) {text, offsetof(struct options, field), 0}
    static const struct fuse_opt specs[] = {
        OPTION("source=%s", source),   OPTION("meta_us=%u", meta_us), OPTION("io_us=%u", io_us),
        OPTION("seek_us=%u", seek_us), OPTION("mbps=%u", mbps),       OPTION("slots=%u", slots),
        OPTION("fail_every=%u", fail_every), OPTION("keep_cache=%u", keep_cache),
        OPTION("attr_ms=%u", attr_ms), FUSE_OPT_END};
    static const struct fuse_operations operations = {
        .init = slow_init,       .getattr = slow_getattr,   .open = slow_open,       .create = slow_create,
        .read = slow_read,       .write = slow_write,       .release = slow_release, .fsync = slow_fsync,
        .readdir = slow_readdir, .readlink = slow_readlink, .statfs = slow_statfs,   .mkdir = slow_mkdir,
        .unlink = slow_unlink,   .rmdir = slow_rmdir,       .symlink = slow_symlink, .rename = slow_rename,
        .chmod = slow_chmod,     .utimens = slow_utimens,   .truncate = slow_truncate, .chown = slow_chown,
        .link = slow_link,       .mknod = slow_mknod};

    struct fuse_args args = FUSE_ARGS_INIT(argc, argv);
    if (fuse_opt_parse(&args, &opt, specs, NULL) || !opt.source) {
        fprintf(stderr, "usage: slowfs -o source=DIR[,meta_us=N,io_us=N,seek_us=N,mbps=N,slots=N,fail_every=N,keep_cache=1,attr_ms=N] MOUNTPOINT\n");
        return 2;
    }
    if ((root = open(opt.source, O_RDONLY | O_DIRECTORY)) < 0) {
        perror(opt.source);
        return 1;
    }
    umask(0); /* the kernel has applied the caller's */
    struct rlimit files;
    if (!getrlimit(RLIMIT_NOFILE, &files)) setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    sem_init(&slots, 0, opt.slots);
    fuse_opt_add_arg(&args, "-omax_threads=300,max_idle_threads=300");
    return fuse_main(args.argc, args.argv, &operations, NULL);
}
