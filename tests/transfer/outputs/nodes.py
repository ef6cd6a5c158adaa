"""Two nodes of one job, each with its own name and its own disk under the same path."""

import os
import subprocess

from tests.support.jobs import STAGER

JOB = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_NODES": "2"}


class Nodes:
    def __init__(self, folder, final):
        self.folder, self.final, self.scratch = folder, final, folder / "scratch"
        self.disks = [folder / "n0", folder / "n1"]
        for each in (self.scratch, *self.disks):
            each.mkdir(parents=True)

    def command(self, node, *words, **variables):
        enter = f'hostname n{node}; mount --bind {self.disks[node]} {self.scratch}; exec "$@"'
        return subprocess.Popen(
            ["unshare", "--mount", "--uts", "sh", "-ec", enter, "-", *map(str, words)],
            env=os.environ | {"XDG_STATE_HOME": str(self.folder / "state")} | variables,
            text=True,
            **dict.fromkeys(("stdout", "stderr"), subprocess.PIPE),
        )

    def run(self, node, *words, scratch=None, **variables):
        under = [STAGER, "run", "--outputs", self.final, "--dest", scratch or self.scratch, "--"]
        return self.command(node, *under, *words, **JOB | variables)

    def start(self, node, script, **variables):
        """In the script, `await NAME` waits for either node's `tell NAME`."""
        words = f"tell() {{ : >{self.folder}/$1; }}; await() {{ until [ -e {self.folder}/$1 ]; do sleep 0.02; done; }}"
        return self.run(node, "sh", "-ec", f'{words}; cd "$STAGER_OUTPUTS"; {script}', **variables)

    def complete(self, *scripts):
        """Runs a script on each, which must succeed and leave nothing. Gives their output and their errors."""
        jobs = [self.start(node, script) for node, script in enumerate(scripts)]
        try:
            printed, errors = map("".join, zip(*(job.communicate(timeout=200) for job in jobs), strict=True))
        finally:
            for job in jobs:
                job.kill()
        assert [job.returncode for job in jobs] == [0, 0], errors
        assert self.leftovers() == []
        return printed, errors

    def flush(self, node):
        job = self.command(node, STAGER, "flush", "--dest", self.scratch)
        return job.communicate()[1], job.returncode

    def leftovers(self):
        return [*self.final.glob(".*"), *(path for disk in self.disks for path in disk.iterdir())]
