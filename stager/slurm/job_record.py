"""What the plugin tells a hook: a job's options, Slurm's variables and, in a step, the task's environment."""

import os
import pwd
import re
from typing import NamedTuple

from stager.slurm.job_directory import JobDirectory


class JobRecord(NamedTuple):
    options: dict[str, str]  # without the leading `--stage-`
    slurm: dict[str, str]  # as the prolog saw them, or the first step where Slurm ran none
    task: dict[str, str]

    @classmethod
    def read(cls, descriptor: int) -> "JobRecord":
        record = cls({}, {}, {})
        # Other hooks share the descriptor, and with it the offset.
        for entry in os.fsdecode(os.pread(descriptor, os.fstat(descriptor).st_size, 0)).split("\0")[:-1]:
            name, _, value = entry.partition("=")
            if name.startswith("task:"):
                record.task[name.removeprefix("task:")] = value
            elif name.startswith("stage-"):
                record.options[name.removeprefix("stage-")] = value.strip()
            else:
                record.slurm[name] = value
        return record

    @property
    def job_id(self) -> str:
        return self.slurm["SLURM_JOB_ID"]

    @property
    def nodes(self) -> int:
        return int(self.slurm.get("SLURM_JOB_NUM_NODES", 1))

    @property
    def node(self) -> str:
        return self.slurm.get("SLURMD_NODENAME") or os.uname().nodename

    @property
    def directory(self) -> JobDirectory:
        return JobDirectory(
            cluster=re.sub(r"[^\w-]", "_", self.slurm.get("SLURM_CLUSTER_NAME", "slurm")),
            job_id=self.job_id,
            attempt=int(self.slurm.get("SLURM_JOB_RESTART_COUNT", 0)),
            submitted=int(re.sub(r"[^0-9]", "", self.slurm.get("SPANK_STAGER_SUBMIT_TIME", ""))[:12] or 0),
        )

    @property
    def sbcast_id(self) -> str:
        """The first component of a heterogeneous job has the id of the whole, which would mean every node."""
        return self.job_id + "+0" * (self.slurm.get("SLURM_HET_JOB_ID") == self.job_id)

    @property
    def submit_folder(self) -> str:
        return self.slurm.get("SPANK_STAGER_SUBMIT_FOLDER") or self.slurm.get("SLURM_JOB_WORK_DIR", "/")

    def adopt_environment(self) -> None:
        """A hook starts with almost no environment, and the site file's templates see only what is set here."""
        os.environ.update({name: value for name, value in self.slurm.items() if name.startswith("SLURM")})
        os.environ["UID"] = str(os.getuid())
        try:
            user = pwd.getpwuid(os.getuid())
            os.environ.update(USER=user.pw_name, HOME=user.pw_dir)
        except KeyError:  # a node that learns of users only from running steps
            os.environ.update(USER=self.slurm.get("SLURM_JOB_USER", os.environ["UID"]), HOME="/nonexistent")
