/* Reads its arguments by descriptor and by stream, in threads and in a forked child, and prints what it finds. */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static char **paths;

static void *read_all(void *result)
{
    unsigned long sum = 0;
    for (char **path = paths; *path; path++) {
        struct stat by_name, by_descriptor;
        unsigned first;
        char line[80];
        int fd = open(*path, O_RDONLY);
        if (read(fd, &first, 4) != 4 || stat(*path, &by_name) || fstat(fd, &by_descriptor) || close(fd)) exit(1);
        sum = sum * 31 + first + by_name.st_ino + by_descriptor.st_ino + by_descriptor.st_mode;
        FILE *stream = fopen(*path, "r");
        while (fgets(line, sizeof line, stream)) sum = sum * 31 + line[0] + fgetc(stream);
        fclose(stream);
    }
    *(unsigned long *)result = sum;
    return NULL;
}

int main(int count, char **words)
{
    unsigned long sums[2];
    pthread_t threads[2];
    int status;
    paths = words + (count > 0);
    if (!fork()) _exit(read_all(sums) != NULL);
    wait(&status);
    for (int n = 0; n < 2; n++) pthread_create(&threads[n], NULL, read_all, &sums[n]);
    for (int n = 0; n < 2; n++) pthread_join(threads[n], NULL);
    printf("%d %lu %lu\n", status, sums[0], sums[1]);
}
