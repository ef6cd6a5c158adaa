"""The copier's rate against the most that fio reads from the same mount, for small files and for large ones.

Each rate is the emulator's count of bytes read, from a tenth of the data to nine tenths. fio only reads.
"""

import argparse
import os
import threading
import time

from benchmarks import slowfs
from benchmarks.harness import STAGER, Arena, BenchmarkError, Method, Target, Trial, parser, race, report
from benchmarks.harness.arena import workspace

RATE = "MB/s"
SHAPES = {"small": (128, 80, 100 << 10), "large": (16, 1, 128 << 20)}  # fio's jobs, the files of each, and their size


class Files(Arena):
    def __init__(self, shape: str, options: argparse.Namespace) -> None:
        self.jobs, self.files_a_job, self.size = SHAPES[shape]
        self.description = f"{self.jobs * self.files_a_job:,} files of {self.size >> 10:,} KiB"
        self.lay_out((options.keep_data or workspace()).resolve() / f"limit-{shape}")
        self.names = [f"{job}/{number}" for number in range(self.files_a_job) for job in range(self.jobs)]
        if not self.local.exists():
            noise = os.urandom(self.size)
            for name in self.names:
                (path := self.store / "draft" / name).parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(noise)
            (self.store / "draft").rename(self.local)
            time.sleep(2)  # a newer file is not copied yet
        self.shared_list = self._write_list("shared.txt", self.shared)

    def fio(self, trial: Trial) -> None:
        """fio stats each file before it reads any. It is shown the local data for that, so the mount stays cold."""
        (link := self.work / "link").unlink(missing_ok=True)
        link.symlink_to(self.local)
        files = {"directory": f"{link}/.", "filename_format": "$jobnum/$filenum", "filesize": self.size}
        jobs = {"numjobs": self.jobs, "nrfiles": self.files_a_job, "bs": min(self.size, 1 << 20), "rw": "read"}
        one_by_one = {"openfiles": 1, "file_service_type": "sequential", "invalidate": 0, "fadvise_hint": 0}
        settings = files | jobs | one_by_one | {"exec_prerun": f"ln -sfn {self.shared} {link}"}
        options = (f"--{key}={value}" for key, value in settings.items())
        metered("fio", "--readonly", "--name=read", "--thread", *options)(trial)


def metered(*command: object) -> Method:
    def method(trial: Trial) -> None:
        mount, total = slowfs.Mount(trial.arena.mountpoint, trial.arena.store), trial.arena.total_bytes
        samples: list[tuple[float, int]] = []
        ended = threading.Event()

        def sample() -> None:
            while not ended.wait(0.02):
                samples.append((time.perf_counter(), mount.counters()["read_bytes"]))

        (sampling := threading.Thread(target=sample)).start()
        try:
            trial.run(*command, cwd=trial.arena.work)
        finally:
            ended.set()
            sampling.join()
        if mount.counters()["read_bytes"] < total:
            raise BenchmarkError(f"{command[0]} did not read all the files")
        (began, first), *_, (now, last) = (each for each in samples if 0.1 < each[1] / total < 0.9)
        trial.notes[RATE] = (last - first) / (now - began) / 1e6

    return method


def main(argv: list[str]) -> int:
    options = parser(__doc__).parse_args(argv)
    met = True
    for shape in SHAPES:
        files = Files(shape, options)
        stage = metered(STAGER, "stage", files.plan("--policy", "all"), "--dest", files.scratch)
        for preset in options.presets:
            results = race(files, preset, {"fio": files.fio, "stager": stage}, options)
            share = results["stager"].notes[RATE] / results["fio"].notes[RATE] if "stager" in results else None
            targets = [Target("rate, stager / fio", share, at_least=0.9)]
            met &= report(f"Copy rate: {files.description} on {preset} (emulated)", results, targets, options.json)
    return 0 if met else 1
