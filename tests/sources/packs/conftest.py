import json
import os
import sys
from types import SimpleNamespace

import pytest

CAT = "import sys\nfor path in sys.argv[1:]: sys.stdout.write(open(path, 'rb').read().hex() + '\\n')"


@pytest.fixture
def job(stager, tmp_path):
    """`job(manifest, paths, *options)` reads the files under `stager run`; `script` runs in the reader's place."""

    def run(manifest, paths, *options, script=CAT, wait="all", **settings):
        stats = tmp_path / "stats.json"
        options = ("--manifest", manifest, "--dest", tmp_path / "scratch", "--stats", stats, "--wait", wait, *options)
        done = stager("run", *options, "--", sys.executable, "-S", "-c", script, *paths, **settings)
        return SimpleNamespace(
            **json.loads(stats.read_text()),
            output=done.stdout,
            errors=done.stderr,
            contents=list(map(bytes.fromhex, done.stdout.splitlines())) if script == CAT else None,
            warnings=[line for line in done.stderr.splitlines() if line.startswith("stager: warning: ")],
        )

    return run


@pytest.fixture
def pack(stager, manifest, tmp_path):
    def make(paths, folder=tmp_path / "pack"):
        stager("pack", manifest(paths), "-o", folder)
        return folder

    return make


def contents(paths):
    return [path.read_bytes() for path in paths]


def rewrite(path, keep_time=False):
    """Other bytes of the same size."""
    before = path.stat()
    path.write_bytes(path.read_bytes()[::-1])
    if keep_time:
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def make_sparse(path):
    with open(path, "wb") as file:
        for offset in (2**16, 2**19):
            file.seek(offset)
            file.write(os.urandom(5000))
        file.truncate(2**20)
    return path


def make_odd_files(folder):
    folder.mkdir(exist_ok=True)
    names = ["a b", "-dash", "new\nline", "back\\slash", "é", os.fsdecode(b"\xff\xfe"), "long" * 60, "x=y", "empty"]
    for name in names:
        (folder / name).write_bytes(b"" if name == "empty" else os.urandom(700))
    return [*(folder / name for name in names), make_sparse(folder / "sparse")]
