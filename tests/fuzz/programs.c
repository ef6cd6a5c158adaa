/* Fuzzes the look at a program's ELF headers. The input follows the magic number. */
#include <elf.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct head head;
    char link[DESCRIPTOR_LINK_SIZE];
    int fd = memfd_create("program", 0);
    if (write(fd, ELFMAG, SELFMAG) < 0 || write(fd, data, size) < 0) abort();
    memset(head.unserved, 0, sizeof head.unserved);
    index_note_program(&(struct index){.head = &head}, descriptor_link(fd, link), NULL, true);
    close(fd);
    bool has_header = size + SELFMAG >= sizeof(Elf64_Ehdr);
    if ((head.unserved->kind == UNSERVED_NARROW) != (has_header && data[0] != ELFCLASS64)) abort();
    return 0;
}
