"""The library as built here, in a program that runs on the oldest glibc that it supports, as in a container."""

import json
import os
from pathlib import Path

from tests.support.commands import run
from tests.support.needs import need

READER = r"""
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

int main(int count, char **words)
{
    puts(gnu_get_libc_version());
    for (int at = 1; at < count; at++) {
        struct stat by_name, by_descriptor;
        unsigned first;
        int fd = open(words[at], O_RDONLY);
        if (read(fd, &first, 4) != 4 || stat(words[at], &by_name) || fstat(fd, &by_descriptor))
            return 1;
        printf("%u %lu %lu %o\n", first, by_name.st_ino, by_descriptor.st_ino, by_descriptor.st_mode);
    }
}
"""


def test_a_program_on_glibc_2_28_reads_copies_and_sees_the_sources_attributes(stager, dataset, manifest, tmp_path):
    prefix = os.environ.get("STAGER_TEST_OLD_GLIBC")
    need(prefix, "a conda prefix with sysroot_linux-64=2.28 in STAGER_TEST_OLD_GLIBC")
    root = Path(prefix, "x86_64-conda-linux-gnu/sysroot")
    linking = f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath={root}/lib64"
    places = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64"]
    run("cc", *places, linking, "-x", "c", "-", "-o", tmp_path / "reader", input=READER)
    assert b"__fxstat" in (tmp_path / "reader").read_bytes()

    data = dataset(3)
    plain = run(tmp_path / "reader", *data).stdout
    assert plain.startswith("2.28\n")
    options = ["--manifest", manifest(data), "--dest", tmp_path, "--wait", "all", "--stats", tmp_path / "stats"]
    assert stager("run", *options, "--", tmp_path / "reader", *data).stdout == plain
    assert json.loads((tmp_path / "stats").read_text())["hits"] == len(data)
