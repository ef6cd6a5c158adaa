"""The place of a race: a data set on tmpfs, the mount point that shows it slowly, and scratch."""

import atexit
import shutil
import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager
from functools import cache, cached_property
from pathlib import Path

from benchmarks import slowfs
from benchmarks.harness.trial import STAGER, BenchmarkError, execute
from benchmarks.workloads import MAKE_DATASET


@cache
def workspace() -> Path:
    folder = Path(tempfile.mkdtemp(prefix="stager-bench-", dir="/dev/shm"))
    atexit.register(shutil.rmtree, folder)
    return folder


class Arena:
    """Whatever lies in `store` is seen, slowly, in `mountpoint`. The data set is the folder `data` of both."""

    def __init__(self, shape: str, count: int, keep: Path | None = None) -> None:
        self.description = f"{count:,} {shape} files"
        self.lay_out((keep or workspace()).resolve() / f"{shape}-{count}")
        self.name_list = self.store / "names.txt"
        if not self.name_list.exists():  # written last, so it marks a whole data set
            self.name_list.write_text(execute([sys.executable, MAKE_DATASET, shape, count, self.local]))
        self.names = self.name_list.read_text().splitlines()
        self.local_list = self._write_list("local.txt", self.local)
        self.shared_list = self._write_list("shared.txt", self.shared)
        self.scratch_list = self._write_list("scratch.txt", self.scratch)

    def lay_out(self, store: Path) -> None:
        if not slowfs.available():
            raise BenchmarkError(f"emulated storage needs {slowfs.REQUIREMENTS}")
        self.store = store
        self.work = Path(tempfile.mkdtemp(dir=workspace()))
        self.mountpoint = self.work / "mount"
        self.scratch = self.work / "scratch"
        self.local = self.store / "data"
        self.shared = self.mountpoint / "data"

        self.config = self.work / "config.yaml"
        self.config.write_text(f"coherent_mounts: [{self.mountpoint}]\n")

    def mounted(self, preset: str | None, **options: int) -> AbstractContextManager[slowfs.Mount]:
        return slowfs.mounted(preset, self.store, self.mountpoint, **options)

    @cached_property
    def total_bytes(self) -> int:
        return sum((self.local / name).stat().st_size for name in self.names)

    def plan(self, *options: object) -> Path:
        """A ready manifest of the shared files, in reading order. Call it before the race."""
        manifest = Path(tempfile.mkdtemp(dir=self.work), "manifest")
        with self.mounted(None):
            execute([STAGER, "plan", self.shared_list, *options, "-o", manifest])
        return manifest

    def archive(self) -> Path:
        """A ready tar of the data set on the shared storage. Call it before the race."""
        archive = self.store / "data.tar"
        if not archive.exists():
            draft = archive.with_suffix(".part")
            subprocess.run(["tar", "-cf", draft, "-C", self.local, "."], check=True)
            draft.replace(archive)
        return self.mountpoint / archive.name

    def _write_list(self, name: str, root: Path) -> Path:
        path = self.work / name
        path.write_text("".join(f"{root}/{file}\n" for file in self.names))
        return path
