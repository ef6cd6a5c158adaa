"""The supervisor of a task with --stage-outputs. The plugin makes the task's own process its parent."""

import glob
import os
import signal
from pathlib import Path
from typing import NoReturn

from stager.job.outputs import Outputs, open_outputs
from stager.job.parent import Parent
from stager.settings.request import Allocation, Request, resolve
from stager.slurm.job_record import JobRecord
from stager.slurm.options import absolute
from stager.util.errors import say


class _ContainerWatch:
    """A plugin such as pyxis enters a container after the folder has been named, and that may not mount it."""

    def __init__(self, outputs: Outputs) -> None:
        self._files, self._warned = outputs.folder.tree.files, False

    def tick(self) -> None:
        for task in self._tasks():
            try:
                if os.stat(f"/proc/{task}/root{self._files}").st_ino == os.stat(self._files).st_ino:
                    continue
            except OSError:
                if not self._warned and os.access(f"/proc/{task}/root/", os.X_OK):
                    say(f"warning: the step's container must mount {self._files} for any output to be kept")
                    self._warned = True
                continue
            say(f"the step is stopped, since its container does not mount {self._files} and would lose what it writes")
            os.kill(task, signal.SIGKILL)

    @staticmethod
    def _tasks() -> list[int]:
        children = (Path(path).read_text().split() for path in glob.glob(f"/proc/{os.getppid()}/task/*/children"))
        return [int(child) for each in children for child in each]


def supervise(record: JobRecord, site_file: str) -> NoReturn:
    task = record.task
    record.slurm.update({name: value for name, value in task.items() if name.startswith("SLURM")})
    record.adopt_environment()
    os.environ.update({name: task[name] for name in ("XDG_STATE_HOME",) if name in task}, STAGER_PARENT="1 3")
    os.umask(int(record.slurm["STAGER_UMASK"]))
    parent = Parent()
    submitted_in = task.get("SLURM_SPANK_STAGER_SUBMIT_FOLDER") or task.get("SLURM_SUBMIT_DIR", "/")
    destination = absolute(record.options["outputs"], submitted_in)
    # The parts of a heterogeneous job have ids of their own, and count only their own nodes.
    job = f"{task.get('SLURM_JOB_ID_HET_GROUP_0', record.job_id)}.{task.get('SLURM_RESTART_COUNT', 0)}"
    nodes = max(record.nodes, int(task.get("SLURM_HET_SIZE", 1)))
    allocation = Allocation(nodes, partition=task.get("SLURM_JOB_PARTITION", ""))
    outputs, direct = open_outputs(destination, lambda: resolve(Request(), allocation, site_file), f"job-{job}", job)
    if not outputs:
        parent.leave([""], direct)
    parent.run([], outputs.start(task, preload=True), _ContainerWatch(outputs).tick)
    parent.exit(0 if outputs.end(parent.keep_waiting) else 1)
