"""Another client changes an object while a job runs. Each kind of reader gets what the store holds now."""

import email.utils
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.sources.objects.fake_store import etag

OPTIONS = ("--manifest", "m", "--wait", "all")
READERS = ("open", "resolve", "Resolver.open", "Resolver.resolve")
AFTER = {"same-length": "NEW", "longer": "newer", "shorter": "n", "replaced": "two", "removed": None, "kept": "old"}

# Reads everything, lets the test write, and reads again. Each reader has its own objects, so each finds the change.
JOB = """
import io, json, sys, stager
resolver = stager.Resolver("m", "staged")
readers = {
    "open": stager.open,
    "resolve": lambda url: stager.open(stager.resolve(url)),
    "Resolver.open": resolver.open,
    "Resolver.resolve": lambda url: stager.open(resolver(url)),
}
def read(url):
    try:
        with readers[url.rpartition("/")[2].partition("_")[0]](url) as file:
            return file.read(), isinstance(file.buffer.raw, io.FileIO)
    except FileNotFoundError:
        return None, False
for line in sys.stdin:
    print(json.dumps([read(url) for url in sys.argv[1:]]), flush=True)
"""


@pytest.mark.parametrize("kind", ["file", "http", "hf", "s3"])
def test_every_reader_sees_every_change(store_of_kind, kind, listing, stager):
    store = store_of_kind(kind)
    after = {f"{reader}_{change}": text for reader in READERS for change, text in AFTER.items()}
    store.put(dict.fromkeys(after, b"old"))
    listing(urls := [f"{store.root}/{name}" for name in after])
    stager("stage", "m", "--dest", "staged")
    command = [sys.executable, "-m", "stager", "run", *OPTIONS, "--dest", "dest", "--", sys.executable, "-c", JOB]
    with subprocess.Popen([*command, *urls], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as job:

        def read_all():
            print(file=job.stdin, flush=True)
            return json.loads(job.stdout.readline())

        assert read_all() == [["old", True]] * len(urls)
        for name, text in after.items():
            if name.endswith(("replaced", "removed")):
                store.remove(name)
            if text not in (None, "old"):
                store.put({name: text.encode()})
        read = dict(zip(after, read_all(), strict=True))
    assert {name: text for name, (text, _) in read.items()} == after
    assert all(read[f"{reader}_kept"][1] for reader in READERS)


def test_a_file_url_rewritten_with_its_old_time_is_seen(file_urls, job):
    url = file_urls({"a": b"old"}) + "/a"
    code = f"""
        before = os.stat("store/a")
        open("store/a", "w").write("new")
        os.utime("store/a", ns=(before.st_atime_ns, before.st_mtime_ns))
        print(stager.open("{url}").read())
    """
    done = job(code, *OPTIONS)
    assert (done.stdout, done.stats["staged_files"]) == ("new\n", 1)


@pytest.mark.parametrize("protocol", ["s3", "http", "nginx"])
def test_a_rewrite_within_the_second_of_the_stamp_is_not_missed(fake, listing, job, protocol):
    stamps = []

    def validators(data):
        """The object is written as it is first asked for, and once more right after its first GET."""
        stamps.append(email.utils.formatdate(time.time(), usegmt=True))
        if fake.count("GET"):
            fake.objects["a"] = b"new"
        return {"Last-Modified": stamps[0]} | ({"ETag": etag(stamps[0].encode())} if protocol == "nginx" else {})

    fake.objects, fake.validators = {"a": b"old"}, validators
    listing([url := f"{'s3:/' if protocol == 's3' else fake.endpoint}/bucket/a"])
    done = job(f"print(stager.open('{url}').read())", *OPTIONS)
    assert (done.stdout, done.stats["hits"]) == ("new\n", 1)


@pytest.mark.parametrize("headers", [{}, {"ETag": 'W/"1"'}], ids=["nothing", "weak-etag"])
def test_size_alone_proves_nothing(fake, listing, job, headers):
    fake.objects, fake.validators = {"a": b"old"}, lambda data: dict(headers)
    listing([url := f"{fake.endpoint}/bucket/a"])
    done = job(f"print(stager.open('{url}').read(), stager.resolve('{url}'))", *OPTIONS)
    assert done.stdout == f"old {url}\n" and "no ETag, version or time" in done.stderr


def test_a_copy_without_a_version_lasts_one_step(fake, listing, job):
    fake.objects, fake.validators = {"a": b"old"}, lambda data: {}
    listing([url := f"{fake.endpoint}/bucket/a"])
    code = f"""
        stager.open("{url}").close()
        index = stager.client.resolver.job_index()
        index.begin_step()
        while index.agent.settled_generation != index.head.generation:
            os.sched_yield()
    """
    done = job(code, "--manifest", "m", "--wait", "all", "--check", "step")
    assert (done.stats["hits"], fake.count("GET")) == (1, 2)


def test_a_backend_that_caches_listings_regardless_is_asked_afresh(python):
    Path("a").write_text("old")
    done = python("""
        import fsspec
        from fsspec.implementations.local import LocalFileSystem

        class Caching(LocalFileSystem):
            protocol, seen = "cached", {}

            @classmethod
            def _strip_protocol(cls, path):
                return path.removeprefix("cached://")

            def info(self, path):
                return self.seen.setdefault(path, super().info(path))

            def invalidate_cache(self, path=None):
                self.seen.clear()

        fsspec.register_implementation("cached", Caching)
        print(stager.open(url := f"cached://{os.getcwd()}/a").read())
        open("a", "w").write("longer")
        print(stager.open(url).read())
    """)
    assert done.stdout == "old\nlonger\n"


def test_an_immutable_prefix_is_never_asked_about(fake, listing, job):
    fake.objects, fake.validators = (
        {"fixed/a": b"1", "fixed2/a": b"2"},
        lambda data: {"ETag": "x"} if data == b"2" else {},
    )
    listing(f"s3://bucket/{key}" for key in fake.objects)
    Path("site.yaml").write_text("immutable: [s3://bucket/fixed]\n")
    code = """
        for _ in range(2):
            print(stager.open("s3://bucket/fixed/a").read(), stager.open("s3://bucket/fixed2/a").read())
            stager.client.resolver.job_index().begin_step()
    """
    done = job(code, *OPTIONS, env={"STAGER_CONFIG": "site.yaml"})
    assert (done.stdout, done.stats["hits"]) == ("1 2\n1 2\n", 4)
    assert fake.requests.count(("GET", "fixed/a")) == 1
    assert {key for method, key in fake.requests if method == "HEAD"} == {"fixed2/a"}


def test_checks_of_objects_count_as_check_time(fake, listing, job):
    fake.objects = {"data/a": b"1"}
    listing(["s3://bucket/data/a"])
    code = """
        stager.open("s3://bucket/data/a").read()
        head = stager.client.resolver.job_index().head
        print(head.slow_checks)
        head.check_ns *= 10**4  # enough for the summary to remark on it
    """
    done = job(code, *OPTIONS)
    assert (done.stdout, done.stats["check_seconds"] > 0) == ("1\n", True)
    assert "`immutable: [s3://bucket/data]`" in done.stderr
