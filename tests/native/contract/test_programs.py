import shutil
import sys

import pytest

from tests.support.commands import run
from tests.support.needs import need

LISTING = "cd ../out && find . -type f -printf '%p %m %s %T@ ' -exec cksum {} ';' | sort; rm -rf ../out"
SCRIPTS = {
    "cp -r": "cp -r . ../out && find ../out -type f -exec touch -d @0 {} + && " + LISTING,
    "cp -a": "cp -a . ../out && " + LISTING,
    "install": "mkdir ../out && install -p */* ../out && " + LISTING,
    "tar": "tar c --sort=name . | cksum",
    "rsync": "rsync -a ./ ../out && " + LISTING,
    "sha256sum": "sha256sum */*",
    "cat": 'for file in */*; do cat < "$file" | cksum; done',
    "stat": 'for file in */*; do stat -c "%a %d %i %h %s %b %y %z" - < "$file"; done',
}

FORTIFIED = r"""
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **words)
{
    volatile int flags = O_RDONLY;
    volatile size_t size = 4;
    for (int at = 1; at < count; at++) {
        unsigned first = 0;
        long got = read(open(words[at], flags), &first, size);
        printf("%ld %u\n", got, first);
    }
}
"""


@pytest.mark.parametrize("name", SCRIPTS)
def test_program(hits, dataset, name):
    need(shutil.which(name.split()[0]), name)
    data = dataset(6, [1, 100, 4096, 70_000, 300_000, 0])
    data[1].chmod(0o755)
    assert hits(data, "sh", "-c", SCRIPTS[name], cwd=data.root) >= len(data) - 1  # some never open an empty file


def test_fortified_c(hits, dataset, tmp_path):
    need(shutil.which("cc"), "a C compiler")
    program = tmp_path / "reader"
    run("cc", "-O2", "-D_FORTIFY_SOURCE=2", "-x", "c", "-", "-o", program, input=FORTIFIED)
    assert b"__open_2" in program.read_bytes()
    data = dataset(3)
    assert hits(data, program, *data) == len(data)


def test_a_planned_library_still_finds_its_sibling(hits, tmp_path):
    need(shutil.which("cc"), "a C compiler")
    build = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o"]
    run(*build, "libsibling.so", input="int seven(void) { return 7; }", cwd=tmp_path)
    code = "int seven(void); int answer(void) { return 6 * seven(); }"
    run(*build, "libmain.so", "-L.", "-lsibling", "-Wl,-rpath,$ORIGIN", input=code, cwd=tmp_path)
    script = """
import ctypes, os, sys
name = os.readlink(f"/proc/self/fd/{os.open(sys.argv[1], os.O_RDONLY)}")
print(ctypes.CDLL(sys.argv[1]).answer(), os.path.getsize(os.path.dirname(name) + "/libsibling.so"))
"""
    assert hits([tmp_path / "libmain.so"], sys.executable, "-c", script, tmp_path / "libmain.so") == 1


@pytest.mark.parametrize("name", ["CHLD", "HUP", "INT"])
def test_a_signal_that_the_caller_ignores_stays_ignored(dataset, manifest, dest, name):
    caller, probe = ["env", f"--ignore-signal={name}"], ["grep", "^SigIgn", "/proc/self/status"]
    staged = [sys.executable, "-m", "stager", "run", "--manifest", manifest(dataset(1)), "--dest", dest, "--"]
    assert run(*caller, *staged, *probe).stdout == run(*caller, *probe).stdout
