/* libFuzzer target: damages a sound index, and uses it as a job would. Run it in an empty folder.
 * The input is a list of changes, each two bytes of place and one of value. */
#include <stdio.h>
#include <stdlib.h>

#include "table.h"

int index_create(const char *, enum check, uint64_t, const struct tier *, uint32_t);
int index_publish(struct index *, const char *, uint64_t, const int64_t *, uint32_t, uint32_t, const char *, uint32_t, uint64_t);

static const char names[] = "/absent/a\0/absent/sub/b\0s3://bucket/key\0/absent-alias\0/absent";
static const char *const paths[] = {"/absent/a", "/absent//sub/./b", "/absent-alias/a", "a", "scratch/files/absent/a"};
static unsigned char sound[1 << 16];
static size_t size;

static void make_sound_index(void)
{
    struct index index = {0};
    struct tier tier = {.folder = "scratch", .block_size = 4096, .byte_limit = 1 << 20, .inode_limit = 100};
    unlink("index");
    if (index_create("index", CHECK_STEP, 4, &tier, 1) || index_attach(&index, ".") ||
        index_publish(&index, names, sizeof names, (int64_t[]){1, 2, 3}, 3, 1, "", 0, 0))
        abort();
    for (uint32_t id = 0; id < 3; id++) {
        adopt_source(&index, id, &(struct attributes){.device = 1, .inode = id});
        index_entry(&index, id)->checked = 1;
        index_entry(&index, id)->status = READY;
    }
    memcpy(sound, index.whole, size = index.head->size);
    index_detach(&index);
}

/* Any bits are sound in the filters, which are most of the file. */
static size_t place_for(unsigned number)
{
    size_t start = offsetof(struct head, walked), skipped = sizeof(struct head) - start;
    number %= size - skipped;
    return number < start ? number : number + skipped;
}

static void use(struct index *index, const char *path)
{
    char copy[PATH_MAX];
    index_note_early_open(index, AT_FDCWD, path);
    index_find_copy(index, path);
    uint32_t id = index_find(index, AT_FDCWD, path);
    if (id == NO_ENTRY) return;
    index_copy_path(index, id, copy);
    index_current(index, id, NULL);
    index_count(index, id, id % 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    static unsigned char damaged[sizeof sound];
    if (!size) make_sound_index();
    memcpy(damaged, sound, size);
    for (; length >= 3; data += 3, length -= 3) damaged[place_for(data[0] | data[1] << 8)] = data[2];
    int fd = open("index", O_WRONLY);
    if (write(fd, damaged, size - (length ? *data : 0)) < 0 || ftruncate(fd, size - (length ? *data : 0))) abort();
    close(fd);

    struct index index = {0};
    if (index_attach(&index, ".")) return 0;
    /* Removing a copy is left out: a damaged folder name could lead out of this folder. */
    for (uint32_t id = 0; index_has_table(&index) && id < index.head->entry_count; id++)
        index_entry(&index, id)->charged = 0;
    for (size_t n = 0; n < sizeof paths / sizeof *paths; n++) use(&index, paths[n]);
    for (uint64_t inode = 0; inode < 3; inode++) {
        index_file_changes(&index, 1, inode, true);
        index_mark_gone(&index, 1, inode, index_was_copied(&index, 1, inode));
    }
    index_detach(&index);
    return 0;
}
