import re
import shutil
import sys
from pathlib import Path

import pytest

from stager.installation import bundled
from tests.support.commands import run
from tests.support.needs import need

LIBRARY = "libstager-preload.so"


def symbols(which):
    need(shutil.which("nm"), "binutils")
    return [line.split()[-1] for line in run("nm", "-D", which, bundled(LIBRARY)).stdout.splitlines()]


def test_needs_no_glibc_newer_than_2_17():
    versions = re.findall(r"GLIBC_(\d+)\.(\d+)", " ".join(symbols("--undefined-only")))
    assert max((int(major), int(minor)) for major, minor in versions) <= (2, 17)


def test_needs_nothing_that_musl_lacks():
    """Its loader would end the program."""
    loader = next(Path("/lib").glob("ld-musl-*.so.1"), None)
    need(loader, "musl")
    listing = run("nm", "-D", "--undefined-only", bundled(LIBRARY)).stdout
    provided = run("nm", "-D", "--defined-only", loader).stdout.split()
    assert set(re.findall(r" U (\w+)", listing)) - set(provided) == set()


def test_exports_only_names_of_libc():
    exported = set(symbols("--defined-only")) - {"_init", "_fini", "_end", "_edata", "__bss_start"}
    maps = run("cat", "/proc/self/maps").stdout
    libc = run("nm", "-D", "--defined-only", re.search(r"/\S*/libc[-.]\S*", maps)[0]).stdout
    newer_than_2_28 = {"close_range", "closefrom", "execveat"} | {
        name for name in exported if re.fullmatch(r"[lf]?stat(at)?(64)?", name)
    }
    assert "open64" in exported
    assert exported - set(re.findall(r" (\w+)(?:@|$)", libc, re.MULTILINE)) <= newer_than_2_28


@pytest.mark.parametrize("variable", ["UNRELATED", "STAGER_JOB", "STAGER_RECORD"])
@pytest.mark.parametrize("value", ["", "absent", "x" * 5000], ids=["empty", "absent", "long"])
def test_is_inert_without_a_usable_folder(tmp_path, variable, value):
    folder = tmp_path / "work"
    folder.mkdir()
    job = run("sh", "-c", "echo one > f; cat f; ls", env={"LD_PRELOAD": bundled(LIBRARY), variable: value}, cwd=folder)
    assert (job.stdout, job.stderr) == ("one\nf\n", "")


def test_a_damaged_index_is_ignored(tmp_path):
    (tmp_path / "index").write_bytes(b"\xff" * 500_000)
    env = {"LD_PRELOAD": bundled(LIBRARY), "STAGER_JOB": tmp_path}
    assert run(sys.executable, "-c", "print('ran')", env=env).stdout == "ran\n"
