"""Each kind of reader, after each kind of writer that the library cannot see, on each kind of source.

Objects have the same axis in tests/sources/objects.
"""

import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.native.contract.jobs import unseen
from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.needs import need

CLIENT = ["resolve", "client", "client-file"]
PRELOADED = [reader for reader in (*unseen.OPENING, *unseen.HOLDING) if reader not in ("client", "client-file")]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    need(shutil.which("cc"), "a C compiler")
    path, source = tmp_path_factory.mktemp("writer") / "writer", Path(unseen.__file__).with_name("unseen_writer.c")
    for suffix, options in {"": ["-static"], "-dynamic": [], ".so": ["-shared", "-fPIC"]}.items():
        run("cc", *options, source, "-o", f"{path}{suffix}")
    return path


def furnish(folder, readers):
    names = [f"{reader}/{change}" for reader in readers for change in unseen.CHANGES]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(unseen.OLD)
    return names


@pytest.mark.parametrize("source", ["files", "tar", "pack", "cache"])
@pytest.mark.parametrize("writer", ["mount", "static", "system-calls", "cleared-environment"])
def test_readers_see_the_change(request, stager, manifest, program, tmp_path, dest, writer, source):
    ways = {"plain": PRELOADED + CLIENT[1:], "preload": PRELOADED, "client": CLIENT}
    names = {way: furnish(tmp_path / "data" / way, readers) for way, readers in ways.items()}
    here = there = tmp_path / "data"
    if writer == "mount":
        here, there = (request.getfixturevalue("slowfs")(here, None).path for _ in range(2))
    time.sleep(2 if writer == "mount" else 0.05)  # or the stamps would prove nothing to a tar

    def job(way):
        arguments = (",".join(ways[way]), writer, program, here / way, there / way)
        return [sys.executable, "-m", unseen.__name__, *arguments]

    def staged(way, *flags):
        plan = manifest([here / way / name for name in names[way]], tmp_path / f"{way}.manifest")
        stats = tmp_path / f"{way}.json"
        options = ["--dest", dest, "--wait", "all", "--stats", stats, *flags]
        if source == "tar":
            run("tar", "-cf", tmp_path / f"{way}.tar", "-C", here / way, *names[way])
            plan = f"{tmp_path}/{way}.tar={here / way}"
        elif source == "pack":
            stager("pack", plan, "-o", plan := tmp_path / f"{way}.pack")
        elif source == "cache":
            options += ["--cache", tmp_path / "cache"]
            stager("run", "--manifest", plan, *options, "--", "true")
        saw = json.loads(stager("run", "--manifest", plan, *options, "--", *job(way), cwd=CHECKOUT).stdout)
        counts = json.loads(stats.read_text())
        assert counts["hits"] >= len(names[way])
        assert counts["files_from_pack"] + counts["files_from_cache"] == (0 if source == "files" else len(names[way]))
        return saw

    with ThreadPoolExecutor() as threads:
        plain = threads.submit(lambda: json.loads(run(*job("plain"), cwd=CHECKOUT).stdout))
        runs = [threads.submit(staged, "preload"), threads.submit(staged, "client", "--no-preload")]
    for saw in (each.result() for each in runs):
        for key, seen in saw.items():
            reader, change = key.split("/")
            if writer != "mount":
                assert seen == plain.result()[key], key
            # The emulator's own cache hides some of another mount's changes, so there the truth is the measure.
            is_held = reader in unseen.HOLDING and reader != "resolved-earlier"
            is_old = is_held and change in ("replaced", "removed")
            assert ("old" in seen, "new" in seen) == (is_old, not is_old and change != "removed"), key
