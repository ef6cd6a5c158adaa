import json
import os
import sys
import textwrap
import threading
import uuid

import pytest

from benchmarks import s3_server
from tests.sources.objects.fake_store import FakeStore
from tests.support.needs import need


@pytest.fixture(autouse=True)
def fake(home, monkeypatch):
    """Unless a test points it at the real server, every client finds this one, and can find no other."""
    for name in filter(s3_server.is_client_setting, list(os.environ)):
        monkeypatch.delenv(name)
    with FakeStore() as store:
        for name, value in s3_server.client_environment(store.endpoint).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("HF_ENDPOINT", store.endpoint)
        for name in ("TELEMETRY", "UPDATE_CHECK", "XET", "IMPLICIT_TOKEN"):
            monkeypatch.setenv(f"HF_HUB_DISABLE_{name}", "1")
        threading.Thread(target=store.serve_forever, args=(0.01,), daemon=True).start()
        yield store
        store.shutdown()


@pytest.fixture(scope="session")
def seaweedfs():
    need(s3_server.program(), s3_server.REQUIREMENTS)
    with s3_server.running() as server:
        yield server


class Bucket:
    def __init__(self, server):
        self._system, self.root = server.system, f"s3://bucket/{uuid.uuid4().hex}"

    def put(self, files):
        self._system.pipe({f"{self.root}/{name}": data for name, data in files.items()}, batch_size=8)

    def remove(self, name):
        self._system.rm_file(f"{self.root}/{name}")


@pytest.fixture
def s3(seaweedfs, fake, monkeypatch):
    """An empty prefix on the real server."""
    for name, value in s3_server.client_environment(seaweedfs.endpoint).items():
        monkeypatch.setenv(name, value)
    return Bucket(seaweedfs)


class Folder:
    def __init__(self, path, scheme=""):
        self._path, self.root = path, f"{scheme}{path}"

    def put(self, files):
        for name, data in files.items():
            (self._path / name).parent.mkdir(parents=True, exist_ok=True)
            (self._path / name).write_bytes(data)

    def remove(self, name):
        (self._path / name).unlink()


class Faked:
    def __init__(self, store, root):
        self._objects, self.root = store.objects, f"{root}/data"

    def put(self, files):
        self._objects.update({f"data/{name}": data for name, data in files.items()})

    def remove(self, name):
        del self._objects[f"data/{name}"]


@pytest.fixture
def store_of_kind(request, tmp_path, fake):
    """Gives an empty store, which the test writes to as another client would."""
    return lambda kind: {
        "folder": lambda: Folder(tmp_path / "data"),
        "file": lambda: Folder(tmp_path / "data", "file://"),
        "http": lambda: Faked(fake, f"{fake.endpoint}/bucket"),
        "hf": lambda: Faked(fake, "hf://datasets/me/set"),
        "s3": lambda: request.getfixturevalue("s3"),
    }[kind]()


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def listing(tmp_path):
    """Writes the manifest `m`."""
    return lambda names: (tmp_path / "m").write_text("stager-manifest 1\n" + "".join(f"- {name}\n" for name in names))


@pytest.fixture
def file_urls(tmp_path, listing):
    """Writes the files and lists them as URLs, which spares each process the start of an S3 client. Gives the root."""

    def write(files):
        (tmp_path / "store").mkdir()
        for name, data in files.items():
            (tmp_path / "store" / name).write_bytes(data)
        listing(f"file://{tmp_path}/store/{name}" for name in files)
        return f"file://{tmp_path}/store"

    return write


@pytest.fixture
def job(stager, tmp_path):
    """Runs Python code under `stager run`, and gives the process with its `stats`."""

    def run(code, *options, **more):
        script = "import os, stager\n" + textwrap.dedent(code)
        options = options or ("--manifest", "m", "--wait", "all")
        done = stager("run", *options, "--dest", "dest", "--stats", "stats", "--", sys.executable, "-c", script, **more)
        done.stats = json.loads((tmp_path / "stats").read_text()) if (tmp_path / "stats").exists() else None
        return done

    return run


@pytest.fixture
def python():
    """Runs Python code outside any job. A process keeps its connections, so no test makes one in its own."""
    from tests.support.commands import run

    return lambda code, **more: run(sys.executable, "-c", "import os, stager\n" + textwrap.dedent(code), **more)
