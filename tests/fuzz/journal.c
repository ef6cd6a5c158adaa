/* libFuzzer target: the input is a rename journal, in which a file is looked for. Run it in an empty folder. */
#include <stdlib.h>

#include "table.h"

static int attempt(const char *name, void *context)
{
    *(size_t *)context += strlen(name);
    return -ENOENT;
}

/* A record with a sound size, which random bytes seldom have. Its names are the input's. */
static void write_record(int fd, const uint8_t *names, uint8_t length, uint8_t new_name)
{
    struct { uint64_t inode; uint32_t size, new_name; char names[264]; } record = {1, (24 + length) & ~7u, new_name, ""};
    memcpy(record.names, names, length);
    if (write(fd, &record, record.size) < 0) abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    static struct index index = {.file = "index"};
    int fd = open("index.renames", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    for (; length > 2 && data[0] && data[0] <= length - 2; length -= 2 + data[0], data += 2 + data[0])
        write_record(fd, data + 2, data[0], data[1]);
    if (length && write(fd, data + 1, length - 1) < 0) abort();
    close(fd);

    static char long_path[PATH_MAX] = "/a/";
    memset(long_path + 3, 'b', sizeof long_path - 5);
    size_t seen = 0;
    if (try_later_names(&index, "/a/b", 1, attempt, &seen) != -ENOENT) abort();
    if (try_later_names(&index, long_path, 2, attempt, &seen) != -ENOENT) abort();
    return 0;
}
