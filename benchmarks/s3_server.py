"""A real S3 server, SeaweedFS, for the tests and the benchmark. It listens and talks on loopback only."""

import contextlib
import json
import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

KEY, SECRET = "made-up-key", "made-up/secret-0123456789"
BUCKET = "bucket"
REQUIREMENTS = "SeaweedFS's `weed` in the prefix that STAGER_TEST_TOOLS names"

_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def client_environment(endpoint: str) -> dict[str, str]:
    """Leaves a client no way to reach any other address, or to find the user's own keys."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "FSSPEC_CONFIG_DIR": os.devnull,
        "NO_PROXY": "127.0.0.1",
    }


def is_client_setting(variable: str) -> bool:
    name = variable.upper()
    return name.startswith(("AWS_", "FSSPEC_", "BOTO_", "HF_", "HUGGINGFACE_")) or name.endswith("_PROXY")


class Server(NamedTuple):
    endpoint: str
    system: Any  # an s3fs file system


def program() -> Path | None:
    prefix = os.environ.get("STAGER_TEST_TOOLS")
    return Path(prefix, "bin/weed") if prefix and Path(prefix, "bin/weed").exists() else None


def _free_ports(count: int) -> list[int]:
    """Below the range that the kernel gives to outgoing connections, which could take them meanwhile."""
    ports: list[int] = []
    for port in random.sample(range(20000, 32000), 1000):
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            ports.append(port)
        if len(ports) == count:
            break
    return ports


def _command(folder: Path, ports: dict[str, int]) -> list[str]:
    identity = {"name": "tester", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = {
        **dict.fromkeys(("ip", "ip.bind", "s3.ip.bind"), "127.0.0.1"),
        **ports,
        "dir": folder,
        "master.telemetry": "false",
        "master.telemetry.url": "",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 1024,
        "volume.max": 32,
        "volume.minFreeSpace": "1MiB",
        "filer.localSocket": folder / "filer.sock",
        "s3": "true",
        "s3.config": folder / "s3.json",
        "s3.iam": "false",
        "s3.port.iceberg": 0,
        "s3.localSocket": folder / "s3.sock",
    }
    return [str(program()), "server", *(f"-{name}={value}" for name, value in options.items())]


def _connect(server: subprocess.Popen[bytes], port: int, log: Path) -> Server:
    import s3fs

    deadline = time.monotonic() + 90
    while True:
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            break
        if server.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"SeaweedFS did not start:\n{log.read_text()[-2000:]}")
        time.sleep(0.1)
    endpoint = f"http://127.0.0.1:{port}"
    with client_settings(client_environment(endpoint)):
        system = s3fs.S3FileSystem(endpoint_url=endpoint, key=KEY, secret=SECRET, use_listings_cache=False)
        system.call_s3("create_bucket", Bucket=BUCKET)
        system.pipe_file(f"{BUCKET}/ready", b"makes the server allot its volumes")
    return Server(endpoint, system)


@contextlib.contextmanager
def client_settings(settings: dict[str, str]) -> Iterator[None]:
    from unittest import mock

    others = {name: value for name, value in os.environ.items() if not is_client_setting(name)}
    with mock.patch.dict(os.environ, others | settings, clear=True):
        yield


@contextlib.contextmanager
def running(parent: str | None = None) -> Iterator[Server]:
    folder = Path(tempfile.mkdtemp(prefix="stager-s3-", dir=parent))
    ports = dict(zip(_PORTS, _free_ports(len(_PORTS)), strict=True))
    with (folder / "log").open("wb") as log:
        own = {"HOME": str(folder), "TMPDIR": str(folder)}
        command = ["setpriv", "--pdeathsig", "KILL", *_command(folder, ports)]  # never outlives its starter
        server = subprocess.Popen(command, cwd=folder, env=own, stdout=log, stderr=log)
    try:
        yield _connect(server, ports["s3.port"], folder / "log")
    finally:
        server.kill()
        server.wait()
        shutil.rmtree(folder)
        for port in ports.values():  # it has no option for where these go
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink(missing_ok=True)
