"""One URL may lead the copier and the job to different stores. The job gets its own store's bytes."""

import json
import threading

import pytest

from stager.sources.objects.endpoints import means_same_store, settings_digest
from tests.sources.objects.fake_store import FakeStore


@pytest.fixture
def other():
    with FakeStore() as store:
        threading.Thread(target=store.serve_forever, args=(0.01,), daemon=True).start()
        yield store
        store.shutdown()


@pytest.mark.parametrize(
    "choice",
    [
        "os.environ['FSSPEC_S3'] = json.dumps(settings)",
        "import fsspec; fsspec.config.conf['s3'] = settings",
    ],
    ids=["variable", "code"],
)
def test_only_copies_that_the_job_s_own_store_vouches_for_are_served(fake, other, listing, job, choice):
    fake.objects = {"differs": b"copier", "resolved": b"copier", "equal": b"both"}
    other.objects = {"differs": b"reader", "resolved": b"reader", "equal": b"both"}
    listing(f"s3://bucket/{key}" for key in fake.objects)
    done = job(f"""
        import json
        settings = {json.dumps({"endpoint_url": other.endpoint})}
        {choice}
        print(*(stager.open(f"s3://bucket/{{key}}").read() for key in ("differs", "differs", "equal")))
        print(stager.resolve("s3://bucket/resolved"))
    """)
    assert done.stdout == "reader reader both\ns3://bucket/resolved\n"
    assert done.stats["hits"] == 1


def test_a_copy_that_arrives_during_the_look_up_is_not_served_unchecked(file_urls, job):
    url = file_urls({"a": b"1"}) + "/a"
    done = job(f"""
        import stager.store.index
        stager.store.index.Index.state = lambda *_: stager.store.index.State.COPYING
        print(stager.resolve("{url}"))
    """)
    assert (done.stdout, done.stats["staged_files"], done.stats["misses"]) == (f"{url}\n", 1, 1)


@pytest.mark.parametrize(
    ("name", "chooses"),
    [
        ("AWS_ENDPOINT_URL_S3", True),
        ("AWS_CONFIG_FILE", True),
        ("AWS_ACCESS_KEY_ID", True),
        ("FSSPEC_CONFIG_DIR", True),
        ("AZURE_STORAGE_ACCOUNT_NAME", True),
        ("HOME", True),
        ("AWS_SECRET_ACCESS_KEY", False),
        ("AWS_OFI_NCCL_ROOT", False),
    ],
)
def test_the_variables_that_choose_a_store(monkeypatch, name, chooses):
    digest = settings_digest()
    monkeypatch.setenv(name, "/another")
    assert (settings_digest() != digest) == chooses
    assert means_same_store(b"https://127.0.0.1/a", digest)
