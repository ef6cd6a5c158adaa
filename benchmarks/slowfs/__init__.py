"""Emulated shared storage: a local folder behind FUSE, with delays and counters.

It has no extended attributes, O_TMPFILE or hole reporting, and shows a deleted open file as `.fuse_hidden*`.
"""

import json
import os
import shutil
import subprocess
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PRESETS = {
    # The bandwidth is Mark Nelson's for network storage under ImageNet-sized reads; the latencies are assumed.
    "pfs": {"meta_us": 1000, "io_us": 1000, "mbps": 750, "slots": 64},
    "busy-pfs": {"meta_us": 5000, "io_us": 5000, "mbps": 750, "slots": 64},
    # Fitted to tf-Darshan's 94 MB/s and +19%, so it checks an implementation, not the paper.
    "hdd": {"seek_us": 12000, "mbps": 125, "slots": 1},
}
REQUIREMENTS = "FUSE: /dev/fuse and the packages fuse3, libfuse3-dev and pkg-config"

_CODE = Path(__file__).with_name("slowfs.c")
_BUILD = Path(__file__).parents[2] / "build"


@dataclass(frozen=True)
class Mount:
    path: Path
    source: Path

    def counters(self) -> dict[str, int]:
        """Totals since mounting: stats, opens, listings, reads, read_bytes, writes and written_bytes."""
        counts: dict[str, int] = json.loads((self.path / ".slowfs-stats").read_bytes())
        return counts


def available() -> bool:
    return (
        os.access("/dev/fuse", os.R_OK | os.W_OK)
        and all(map(shutil.which, ["cc", "fusermount3", "pkg-config"]))
        and subprocess.run(["pkg-config", "--atleast-version=3.12", "fuse3"]).returncode == 0
    )


@contextmanager
def mounted(preset: str | None, source: Path, mountpoint: Path, **options: int) -> Iterator[Mount]:
    """Show `source` at `mountpoint`, with cold caches.

    Options override the preset's, or stand alone without one; `fail_every=N` fails every Nth read,
    `attr_ms=N` makes the kernel forget names and attributes after N ms, and with `keep_cache=1` the page cache
    outlives a close and failed look-ups are remembered, as on Lustre and NFS.
    """
    settings = {"source": source.resolve(), **(PRESETS[preset] if preset else {}), **options}
    flags = [f"{key}={value}" for key, value in settings.items()]
    if os.geteuid() == 0:
        flags += ["allow_other", "default_permissions"]
    mountpoint.mkdir(parents=True, exist_ok=True)
    subprocess.run([_program(), "-o", ",".join(flags), mountpoint], check=True)
    try:
        _widen_readahead(mountpoint)
        yield Mount(mountpoint, source)
    finally:
        subprocess.run(["fusermount3", "-u", "-z", mountpoint], check=True)


def _program() -> Path:
    program = _BUILD / f"slowfs-{zlib.crc32(_CODE.read_bytes()):08x}"
    if not program.exists():
        _BUILD.mkdir(exist_ok=True)
        draft = program.with_suffix(f".{os.getpid()}")
        fuse = subprocess.check_output(["pkg-config", "--cflags", "--libs", "fuse3"], text=True).split()
        subprocess.run(["cc", "-O2", "-Wall", "-o", draft, _CODE, *fuse], check=True)
        draft.replace(program)
    return program


def _widen_readahead(mountpoint: Path) -> None:
    device = subprocess.check_output(["mountpoint", "-d", mountpoint], text=True).strip()
    setting = Path(f"/sys/class/bdi/{device}/read_ahead_kb")
    if os.access(setting, os.W_OK):
        setting.write_text("1024")
