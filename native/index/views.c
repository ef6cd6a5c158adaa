/* In a container, a planned path may name another file than it does for the copier.
 *
 * A process with another view than the copier's therefore looks for itself, once for each folder: a file that has
 * one name and is no mount point proves that its folder is the same.
 */
#include "table.h"

#define FOLDER_SLOTS 8192
#define NAME_WORDS 64

static _Atomic uint64_t same_folders[FOLDER_SLOTS];
static _Atomic uint64_t mounted_names[NAME_WORDS]; /* Bloom filter of the mount points' base names */

uint64_t own_view(void)
{
    static _Atomic uint64_t view;
    if (view) return view;
    struct attributes mounts = {0}, root = {0};
    read_attributes(AT_FDCWD, "/proc/self/ns/mnt", 0, &mounts);
    read_attributes(AT_FDCWD, "/", 0, &root);
    view = (hash_file(root.device, root.inode) ^ mounts.inode) | 1;
    return view;
}

/* The fifth field of each line is a mount point, with octal escapes. */
static OWN_FRAME bool read_mounted_names(void)
{
    int fd = KERNEL(openat, AT_FDCWD, "/proc/self/mountinfo", O_RDONLY | O_CLOEXEC);
    if (fd < 0) return false;
    char text[512], name[NAME_MAX];
    unsigned field = 1, length = 0, digits_due = 0;
    long count;
    while ((count = KERNEL(read, fd, text, sizeof text)) > 0) {
        for (const char *at = text; at < text + count; at++) {
            if (*at == ' ' || *at == '\n') {
                if (field == 5) bloom_add(mounted_names, NAME_WORDS, hash_text(name, length));
                field = *at == ' ' ? field + 1 : 1;
                length = digits_due = 0;
            } else if (digits_due) {
                name[length - 1] = name[length - 1] * 8 + (*at - '0');
                digits_due--;
            } else if (*at == '/') {
                length = 0;
            } else if (length < sizeof name) {
                digits_due = *at == '\\' ? 3 : 0;
                name[length++] = digits_due ? 0 : *at;
            }
        }
    }
    KERNEL(close, fd);
    return !count;
}

static bool may_be_mount_point(const char *name)
{
    static _Atomic bool known;
    if (!known && read_mounted_names()) known = true;
    return !known || bloom_has(mounted_names, NAME_WORDS, hash_text(name, strlen(name)));
}

bool is_same_here(struct index *index, uint32_t id, const struct attributes *copied)
{
    if (index->head->view == own_view()) return true;
    const char *path = index_source_path(index, id), *name = base_name(path);
    uint64_t key = hash_text(path, name - path) ^ hash_file((uintptr_t)index->head, index->head->generation);
    bool goes_with_folder = !copied->is_symlink && copied->device != ABSENT_DEVICE && !may_be_mount_point(name);
    if (goes_with_folder && same_folders[key % FOLDER_SLOTS] == key) return true;

    struct attributes here;
    int error = read_attributes(AT_FDCWD, path, copied->is_symlink ? 0 : AT_SYMLINK_NOFOLLOW, &here);
    if (copied->device == ABSENT_DEVICE) return error == -ENOENT;
    if (error || here.device != copied->device || here.inode != copied->inode) return false;
    if (goes_with_folder && here.links == 1) same_folders[key % FOLDER_SLOTS] = key;
    return true;
}
