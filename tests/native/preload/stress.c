/* Reads the files named from threads, a signal handler on a small stack, and forked and vforked children,
 * while it rewrites them with the bytes they already hold. Byte N of each file is N % 251. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS 4
#ifndef STACK /* sanitizers need more */
#define STACK (24 << 10)
#endif

static char **paths;
static int path_count;
static atomic_int turn, done;
static atomic_long bytes;

static void check(int holds, int line)
{
    if (!holds) {
        dprintf(2, "line %d\n", line);
        _exit(1);
    }
}
#define CHECK(condition) check(condition, __LINE__)

static long read_file(const char *path)
{
    unsigned char block[100];
    struct stat by_path, by_descriptor;
    long total = 0;
    errno = EDOM;
    int fd = open(path, O_RDONLY);
    CHECK(fd >= 0 && !stat(path, &by_path) && !fstat(fd, &by_descriptor) && by_path.st_ino == by_descriptor.st_ino);
    for (long count; (count = read(fd, block, sizeof block)); total += count)
        CHECK(count > 0 && block[0] == total % 251);
    CHECK(total == by_path.st_size && !close(fd) && errno == EDOM);
    return total;
}

static void on_alarm(int number)
{
    (void)number;
    int errno_before = errno;
    bytes += read_file(paths[atomic_load(&turn)]);
    errno = errno_before;
}

static void *keep_reading(void *unused)
{
    char *memory = mmap(NULL, 2 * STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory, STACK, PROT_NONE);
    stack_t small = {.ss_sp = memory + STACK, .ss_size = STACK}, usual;
    CHECK(!sigaltstack(&small, &usual));
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    while (!done) bytes += read_file(paths[atomic_load(&turn)]);
    sigaltstack(&usual, NULL);
    return unused;
}

int main(int count, char **words)
{
    paths = words + 1;
    path_count = count - 1;
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_ONSTACK | SA_RESTART}, NULL);
    pthread_t threads[THREADS];
    for (int at = 0; at < THREADS; at++) pthread_create(&threads[at], NULL, keep_reading, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);

    for (int at = 0; at < path_count; at++) {
        turn = at;
        int status, held = open(paths[at], O_RDONLY);
        pid_t child = at % 2 ? fork() : vfork();
        if (!child) {
            close(held);
            if (at % 2) read_file(paths[at]);
            _exit(0);
        }
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        int writer = open(paths[at], O_WRONLY);
        CHECK(write(writer, "", 1) == 1 && !close(writer) && !close(held));
    }
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
    done = 1;
    for (int at = 0; at < THREADS; at++) pthread_join(threads[at], NULL);
    printf("%ld\n", (long)bytes);
}
