"""One file is one file under every name that leads to it."""

import json
import os
import sys

import pytest

from tests.support.commands import run
from tests.support.needs import need

READERS = {
    "preload": "read = lambda path: open(path, 'rb').read()",
    "stdio": """
import ctypes
libc = ctypes.CDLL(None)
libc.fopen.restype = ctypes.c_void_p
read = lambda path: os.read(libc.fileno(ctypes.c_void_p(libc.fopen(path.encode(), b"r"))), 9999)
""",
    "open": "import stager; read = lambda path: stager.open(path, 'rb').read()",
    "resolve": "import stager; read = lambda path: open(stager.resolve(path), 'rb').read()",
}
CLIENTS = ("open", "resolve")


def python(code, *arguments):
    return sys.executable, "-c", f"import os, sys, zlib\n{code}", *arguments


def reading(way, paths):
    return python(f"{READERS[way]}\nprint([zlib.crc32(read(path)) for path in sys.argv[1:]])", *paths)


def flags_for(way):
    return ["--no-preload"] if way in CLIENTS else []


def stats(stage):
    return json.loads(stage.stats.read_text())


@pytest.fixture
def names(dataset, tmp_path):
    """Six files, by each kind of name."""
    data = dataset(6)
    (tmp_path / "mount").symlink_to(data.root)
    found = {"own": list(data), "mount": list(data.under(tmp_path / "mount"))}
    for kind, link in (
        ("soft", lambda file, path: path.symlink_to(os.path.relpath(file, path.parent))),
        ("hard", os.link),
    ):
        (tmp_path / kind).mkdir()
        found[kind] = [tmp_path / kind / f"{number}.{kind}" for number in range(len(data))]
        for file, path in zip(data, found[kind], strict=True):
            link(file, path)
    return found


@pytest.mark.parametrize(
    "planned, way, check",
    [
        ("own", "preload", "open"),
        ("mount", "preload", "step"),
        ("soft", "preload", "never"),
        ("hard", "stdio", "open"),
        ("soft", "open", "open"),
        ("own", "resolve", "never"),
    ],
)
def test_served_under_every_name(hits, names, planned, way, check):
    paths = [path for each in names.values() for path in each]
    assert hits(names[planned], *reading(way, paths), flags=["--check", check, *flags_for(way)]) == len(paths)


@pytest.mark.parametrize("way", ["preload", *CLIENTS])
def test_planned_under_every_name_and_copied_once(hits, stage, names, way):
    paths = [path for each in zip(*names.values(), strict=True) for path in each]
    assert hits(paths, *reading(way, paths), flags=flags_for(way)) == len(paths)
    assert stats(stage)["staged_files"] == stats(stage)["planned_files"] == 6


def test_a_bind_mount_keeps_its_name_and_stays_read_only(hits, dataset, tmp_path):
    need(os.geteuid() == 0, "root, to mount")
    data, mount = dataset(3), tmp_path / "bound"
    mount.mkdir()
    code = """
for path in sys.argv[1:]:
    fd = os.open(path, os.O_RDONLY)
    print(zlib.crc32(os.read(fd, 9999)), os.readlink(f"/proc/self/fd/{fd}"), os.fstatvfs(fd).f_flag & os.ST_RDONLY)
    try:
        os.open(f"/proc/self/fd/{fd}", os.O_WRONLY)
    except OSError as error:
        print(error.strerror)
"""
    run("mount", "--bind", "-o", "ro", data.root, mount)
    try:
        assert hits(data, *python(code, *data.under(mount))) == 3
    finally:
        run("umount", mount)


def test_each_name_stays_what_it_is(hits, names):
    code = """
for path in sys.argv[1:]:
    fd = os.dup(os.open(path, os.O_RDONLY))
    print(os.readlink(f"/proc/self/fd/{fd}"), os.path.islink(path), os.path.samestat(os.fstat(fd), os.stat(path)))
    try:
        print(zlib.crc32(os.read(os.open(path, os.O_RDONLY | os.O_NOFOLLOW), 9999)))
    except OSError as error:
        print(error.strerror)
"""
    assert hits(names["soft"][:3] + names["own"], *python(code, *names["soft"], *names["hard"], *names["own"])) == 30


def test_a_name_in_a_closed_folder_stays_closed(hits, names):
    """Root gives up the right to pass over a folder's mode."""
    code = """
first, second = sys.argv[1:]
os.chmod(os.path.dirname(first), 0o700)
open(first).close()
os.chmod(os.path.dirname(first), 0)
try:
    open(second)
except OSError as error:
    print(error.strerror)
os.chmod(os.path.dirname(first), 0o700)
"""
    limited = ["setpriv", "--bounding-set", "-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    assert hits(names["own"], *limited, *python(code, *names["hard"][:2]), flags=["--check", "never"]) == 1


@pytest.mark.parametrize("way", ["preload", *CLIENTS])
@pytest.mark.parametrize("check", ["open", "never"])
def test_a_name_that_is_given_to_another_file_out_of_sight(stage, names, tmp_path, way, check):
    (tmp_path / "new").write_text("new")
    code = f"""{READERS[way]}
for path in sys.argv[2:]:
    read(path)
    os.system(f"env -i ln -sf {{sys.argv[1]}} {{path}}")
    print(read(path).decode())
"""
    paths = [*names["soft"][:2], *names["hard"][2:4]]
    flags = ["--wait", "all", "--check", check, *flags_for(way)]
    assert stage.run(names["own"], python(code, tmp_path / "new", *paths), flags).stdout.split() == ["new"] * 4
    assert stats(stage)["hits"] == 4


def test_a_write_out_of_sight_is_seen_under_another_name(stage, names):
    script = 'cat "$1" >/dev/null; env -i sh -c "echo new >$0"; cat "$1"'
    assert stage.run(names["own"], ["sh", "-c", script, names["own"][0], names["hard"][0]]).stdout == "new\n"
    assert (stats(stage)["hits"], stats(stage)["miss_reasons"]) == (1, {"changed elsewhere": 1})


def test_a_resolved_path_keeps_its_base_name_and_is_checked_when_opened(stage, names):
    code = """
import stager
path = stager.resolve(sys.argv[1])
os.system(f"env -i sh -c 'echo new >{sys.argv[1]}'")
print(path != sys.argv[1], os.path.basename(path), open(path).read())
"""
    assert stage.run(names["own"], python(code, names["soft"][0])).stdout.split() == ["True", "0.soft", "new"]


def test_a_hint_finds_its_file_through_a_linked_folder(stage, names):
    code = """
from stager.client.resolver import job_index
print([job_index().find_key(job_index().key(path.encode())[0]) for path in sys.argv[1:]])
"""
    assert json.loads(stage.run(names["own"], python(code, *names["mount"])).stdout) == list(range(6))


@pytest.mark.parametrize("way", ["preload", "open"])
def test_an_unplanned_file_costs_no_further_request(stage, dataset, slowfs, way):
    """Even with the base name of a planned one, on a client that remembers nothing."""
    planned, others = dataset(), dataset()
    counts = []
    for staged in (False, True):
        mount = slowfs(others, None, attr_ms=0)
        code = "import stager; opener = stager.open" if way == "open" else "opener = open"
        command = python(f"{code}\nfor path in sys.argv[1:]: opener(path, 'rb').read()", *others.under(mount.path))
        stage.run(planned, command, ["--wait", "all", *flags_for(way)]) if staged else run(*command)
        counts.append({kind: mount.counters()[kind] for kind in ("stats", "opens", "reads")})
    assert counts[0] == counts[1]
