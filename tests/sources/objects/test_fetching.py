import os
import sys
import time
from pathlib import Path

import pytest

from tests.support.commands import run


def fill(fake, listing, objects):
    fake.objects = objects
    listing(f"s3://bucket/{key}" for key in objects)


def copies():
    return {path.name.partition("-")[2]: path.read_bytes() for path in Path("dest").glob("*/objects/*/*")}


def test_objects_are_fetched_side_by_side_with_one_request_each(fake, listing, stager):
    fill(fake, listing, {f"{n}.bin": os.urandom(100) for n in range(100)})
    fake.delay = 0.2
    stager("stage", "m", "--dest", "dest")
    assert copies() == fake.objects and len(fake.requests) == 100 and fake.most_busy > 8


@pytest.mark.parametrize("protocol", ["s3", "http"])
def test_passing_failures_are_retried(fake, listing, stager, protocol):
    fake.objects = {"busy": b"1", "cut": os.urandom(2**21), "replaced": bytes(2**21)}
    listing(f"{'s3:/' if protocol == 's3' else fake.endpoint}/bucket/{key}" for key in fake.objects)
    fake.faults["busy"].extend([503, 500, 429])
    fake.faults["cut"].extend(["cut", "cut"])
    fake.faults["replaced"].append(lambda: fake.objects.update(replaced=b"\1" * 2**21))
    stager("stage", "m", "--dest", "dest")
    assert copies() == fake.objects and not any(fake.faults.values())


def test_a_lasting_failure_leaves_no_part_and_spares_the_rest(fake, listing, job):
    fill(fake, listing, {"denied": b"1", "fine": b"2"})
    fake.faults["denied"].append(403)
    done = job("print(*map(stager.resolve, ['s3://bucket/denied']), stager.open('s3://bucket/denied').read())")
    assert done.stdout == "s3://bucket/denied 1\n"
    assert "such as s3://bucket/denied: access denied" in done.stderr
    assert (done.stats["staged_files"], done.stats["failed_files"]) == (1, 1)


def test_a_store_that_is_down_is_not_asked_for_every_object(fake, listing, python):
    fill(fake, listing, {str(n): b"x" for n in range(3000)})
    fake.status = 503
    code = """
        from stager.cli import main
        from stager.sources.objects import failures
        failures._LONGEST_PAUSE = 0.001
        raise SystemExit(main(["stage", "m", "--dest", "dest"]))
    """
    done = python(code, check=False)
    assert done.returncode == 1 and "overloaded or throttles" in done.stderr
    assert len({key for _, key in fake.requests}) < 200


def test_odd_keys_keep_their_own_bytes_inside_the_mirror(fake, stager, python, tmp_path):
    keys = ["a", "a/b", "a//b", "a/./b", "a/../a", "../../../../../out", "/a", "a/", "a/..", "é" * 400, "a?versionId=1"]
    fake.objects = {f"d/{key}": key.encode() for key in [*keys, "new\nline", " a ", "%2e%2e/a", "s3://bucket/d/a"]}
    stager("plan", "s3://bucket/d", "-o", "m")
    stager("stage", "m", "--dest", "dest")
    python(f"""
        resolver = stager.Resolver("m", "dest")
        for key, data in {fake.objects}.items():
            copy = resolver(f"s3://bucket/{{key}}")
            assert os.path.realpath(copy).startswith("{tmp_path}/dest/") and open(copy, "rb").read() == data, key
    """)
    assert sorted(os.listdir()) == ["dest", "m"]


def test_a_large_object_is_not_held_in_memory(s3, listing):
    s3.put({"large": bytes(200 * 2**20)})
    listing([f"{s3.root}/large"])
    code = """if True:
        from stager.cli import main
        main(["stage", "m", "--dest", "dest"])
        print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])"""
    assert int(run(sys.executable, "-c", code).stdout) < 150 * 1024
    [copy] = Path("dest").rglob("*large")
    assert copy.stat().st_size == 200 * 2**20
    copy.unlink()


def test_the_budget_holds_and_the_plan_s_first_objects_get_it(file_urls, stager):
    file_urls({f"{n}.bin": bytes(50_000) for n in range(400)})
    stager("stage", "m", "--dest", "dest", "--budget", "2MB")
    assert sum(path.stat().st_blocks * 512 for path in Path("dest").rglob("*")) <= 2_000_000
    assert len(copies()) > 20 and max(int(name[:-4]) for name in copies()) < 200


def test_the_cap_on_bytes_holds(file_urls, stager):
    file_urls(objects := {f"{n}.bin": bytes(100_000) for n in range(15)})
    Path("site.yaml").write_text("bytes_per_second: 1MB\n")
    started = time.time()
    stager("stage", "m", "--dest", "dest", env={"STAGER_CONFIG": "site.yaml"})
    assert time.time() - started > 1.3 and copies() == objects


def test_a_connection_that_broke_is_not_used_again(python):
    Path("a").write_text("data")
    done = python("""
        import fsspec
        from fsspec.implementations.local import LocalFileSystem

        class Line(LocalFileSystem):
            made = 0

            def __init__(self, **settings):
                super().__init__(**settings)
                self.dead, Line.made = not Line.made, Line.made + 1

            def info(self, path):
                if self.dead:
                    raise ConnectionResetError
                return super().info(path)

        fsspec.register_implementation("file", Line, clobber=True)
        print(stager.open(f"file://{os.getcwd()}/a").read())
    """)
    assert done.stdout == "data\n"


def test_without_a_job_the_fetcher_keeps_its_priority(listing, python, tmp_path):
    Path("a").write_text("data")
    listing([f"file://{tmp_path}/a"])
    python("""
        import fsspec
        from fsspec.implementations.local import LocalFileSystem
        from stager.cli import main

        class Noting(LocalFileSystem):
            def _open(self, *arguments, **options):
                with open(f"{here}/priority", "w") as file:
                    print(os.nice(0) - usual, file=file)
                return super()._open(*arguments, **options)

        here, usual = os.getcwd(), os.nice(0)
        fsspec.register_implementation("file", Noting, clobber=True)
        main(["stage", "m", "--dest", "dest"])
    """)
    assert Path("priority").read_text() == "0\n"
