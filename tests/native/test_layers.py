"""No C files need each other in a circle, going by the symbols that their object files define and use."""

import shutil

import pytest

from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.needs import need

NATIVE = CHECKOUT / "native"


def circles(sources, folder):
    """What tsort says of the files, which is nothing if they can be ordered."""
    need(shutil.which("nm"), "binutils")
    run("cc", "-c", "-D_GNU_SOURCE", f"-I{NATIVE}/index", *sources, cwd=folder)
    symbols = [line.split()[:3] for line in run("nm", "-gPA", *folder.glob("*.o")).stdout.splitlines()]
    definers = {name: file for file, name, kind in symbols if kind not in "Uw"}
    # A call of libc may reach this library's wrapper of the same name, but the caller does not need that.
    libc = run("cc", "-print-file-name=libc.so.6").stdout.strip()
    of_libc = {line.split()[0].partition("@")[0] for line in run("nm", "-DP", libc).stdout.splitlines()}
    needs = [f"{file} {definers[name]}" for file, name, _ in symbols if name in definers and name not in of_libc]
    return run("tsort", input="\n".join(needs), check=False).stderr.replace(f"{folder}/", "")


@pytest.mark.parametrize("part", ["index", "copier", "preload"])
def test_no_circle(part, tmp_path):
    assert circles(sorted((NATIVE / part).glob("*.c")), tmp_path) == ""


def test_a_circle_is_found(tmp_path):
    (tmp_path / "one.c").write_text("void two(void); void one(void) { two(); }")
    (tmp_path / "two.c").write_text("void one(void); void two(void) { one(); }")
    assert "one.o" in circles(["one.c", "two.c"], tmp_path)
