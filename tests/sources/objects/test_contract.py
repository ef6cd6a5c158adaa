"""What holds for every kind of source."""

import os
from pathlib import Path

import pytest

from stager.store.manifest import read_manifest

FILES = {
    "empty": b"",
    "im[1].jpg": b"not a pattern",
    "im1.jpg": b"the one that the pattern matches",
    "a::b": b"not a chain",
    "deep/er/text.txt": "größe\r\nzwei\n".encode(),
    "large.bin": os.urandom(3 * 2**20 + 1),
}


@pytest.fixture(params=["folder", "file", "http", "hf", "s3"])
def source(request, store_of_kind, tmp_path):
    source = store_of_kind(request.param)
    source.put(FILES)
    for name, data in FILES.items():
        (tmp_path / "expected" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "expected" / name).write_bytes(data)
    return source


def reading(source, opener):
    return f"""
        for name in {list(FILES)}:
            with {opener}(f"{source.root}/{{name}}", "rb") as file:
                assert file.read() == open(f"expected/{{name}}", "rb").read(), name
        with {opener}("{source.root}/deep/er/text.txt", encoding="utf-8") as file:
            assert list(file) == ["größe\\n", "zwei\\n"]
        with {opener}("{source.root}/large.bin", "rb") as file:
            whole = open("expected/large.bin", "rb").read()
            for start in (2_000_000, 5, len(whole) - 3, len(whole) + 1):
                assert file.seek(start) == start and file.read(10) == whole[start : start + 10]
            assert file.seek(0, 2) == len(whole)
        try:
            {opener}("{source.root}/absent")
        except FileNotFoundError as error:
            print(error.filename)
    """


def test_a_plan_names_every_file_with_its_size(source, stager):
    stager("plan", f"{source.root}/", "--policy", "all", "-o", "m")
    assert dict(read_manifest("m")) == {f"{source.root}/{name}".encode(): len(data) for name, data in FILES.items()}


def test_a_job_is_served_from_copies(source, job):
    done = job(reading(source, "stager.open"), "--profile", f"{source.root}/", "--policy", "all", "--wait", "all")
    assert done.stdout == f"{source.root}/absent\n"
    assert (done.stats["hits"], done.stats["misses"]) == (len(FILES) + 2, 0)


def test_reading_needs_no_job(source, python):
    assert python(reading(source, "stager.open")).stdout == f"{source.root}/absent\n"
    assert python(f"print(stager.resolve('{source.root}/empty'))").stdout == f"{source.root}/empty\n"


def test_a_change_that_keeps_the_size_and_a_removal_are_seen(source, stager, listing, python):
    names = [f"{source.root}/{name}" for name in ("im1.jpg", "a::b", "large.bin")]
    listing(names)
    stager("stage", "m", "--dest", "dest")
    source.put({"im1.jpg": FILES["im1.jpg"].upper()})
    source.remove("a::b")
    resolve = f"print(*map(stager.Resolver('m', 'dest'), {names}))"
    changed, removed, same = python(resolve).stdout.split()
    assert [changed, removed] == names[:2] and Path(same).read_bytes() == FILES["large.bin"]

    again = stager("stage", "m", "--dest", "dest", check=False)
    assert again.returncode == 1 and f"could not copy {names[1]}" in again.stderr and "1 copied now" in again.stderr
    [copy] = Path("dest").rglob("*im1.jpg")
    assert copy.read_bytes() == FILES["im1.jpg"].upper() and copy.stat().st_mode & 0o777 == 0o400


def test_forked_workers_read_beside_their_parent(source, python):
    source.put({"large": bytes(range(256)) * 20_000} | {str(n): b"%d" % n for n in range(12)})
    done = python(f"""
        import multiprocessing, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        def read(n):
            with stager.open(f"{source.root}/{{n}}") as file:
                return int(file.read())
        large = stager.open("{source.root}/large", "rb")
        start = large.read(256)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(read, range(12)))
        if not os.fork():
            sys.exit(read(5))
        print(os.waitstatus_to_exitcode(os.wait()[1]), large.read() == start * 19_999, read(3))
    """)
    assert (done.stdout, done.stderr) == (f"{list(range(12))}\n5 True 3\n", "")
