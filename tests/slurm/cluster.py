"""A real Slurm cluster with the plugin installed, for the tests and the benchmark."""

import itertools
import json
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.commands import run
from tests.support.waiting import now_under, wait_until

SCRIPT = Path(__file__).with_name("cluster.sh")
USERS = {"user1": 4241, "user2": 4242}
REQUIREMENTS = "root, a cgroup v1 freezer, and the packages slurm-wlm, libslurm-dev, munge and iproute2"
_serial = itertools.count()


def available():
    programs = all(shutil.which(name, path="/usr/sbin:/usr/bin") for name in ("slurmctld", "slurmd", "munged", "ip"))
    files = all(map(os.path.exists, ["/sys/fs/cgroup/freezer", "/usr/include/slurm/spank.h"]))
    return os.geteuid() == 0 and programs and files


@contextmanager
def started(folder, prefix, plugin=True, nodes=2, extra="", **more):
    """`prefix` holds bin/stager and bin/python; every user must be able to read it and `folder`."""
    cluster = Cluster(folder, prefix, [f"n{number + 1}" for number in range(nodes)])
    if plugin:
        install = [cluster.stager, "slurm", "install", "--prefix", folder / "site", "--scratch", cluster.scratch]
        cluster.plugstack_line = run(*install).stdout.strip()
    settings = {"PLUGSTACK": cluster.plugstack_line, "NODES": nodes, "EXTRA": extra, **more}
    try:
        run(SCRIPT, "up", folder, env=settings, umask=0o022)
        yield cluster
    finally:
        run(SCRIPT, "down", folder)


class Cluster:
    def __init__(self, folder, prefix, nodes):
        self.folder, self.all_nodes = folder, nodes
        self.nodes = nodes  # those of the default partition
        self.stager, self.python = prefix / "bin/stager", prefix / "bin/python"
        self.work = folder / "work"
        self.scratch = folder / "local"  # a different folder on each node
        self.site_file = folder / "site/etc/stager/site.yaml"
        self.plugstack_line = ""
        self.cgroup = f"stager-test-{folder.name}"

    def user(self, *command, user="user1", check=True):
        return run(SCRIPT, "user", self.folder, *command, env={"AS": user}, check=check, stdin=subprocess.DEVNULL)

    def root(self, *command, check=True):
        return run(SCRIPT, "root", self.folder, *command, check=check)

    def on_node(self, node, *command):
        return run(SCRIPT, "node", self.folder, node, *command)

    def configure(self, **settings):
        self.site_file.write_text(json.dumps({"scratch": [{"path": str(self.scratch)}], **settings}))

    def use_nodes(self, count):
        """Jobs that name no partition get the first `count` nodes."""
        self.nodes = self.all_nodes[:count]
        self.root("scontrol", "update", "PartitionName=p", f"Nodes={','.join(self.nodes)}")

    @contextmanager
    def setting(self, key, value):
        """Changes a line of slurm.conf for a while. None takes it out."""
        text = (self.folder / "slurm.conf").read_text()
        try:
            self._reconfigure(re.sub(rf"(?m)^{key}=.*\n", f"{key}={value}\n" if value else "", text))
            yield
        finally:
            self._reconfigure(text)

    @contextmanager
    def plugstack(self, text):
        (self.folder / "plugstack.conf").write_text(text)
        try:
            yield
        finally:
            (self.folder / "plugstack.conf").write_text(self.plugstack_line)

    def _reconfigure(self, text):
        (self.folder / "slurm.conf").write_text(text)
        self.root("scontrol", "reconfigure")
        # From Slurm 23.11 on, this restarts the daemons. A step on every node shows that they are back.
        self.user("srun", f"--nodes={len(self.all_nodes)}", "true")
        self.use_nodes(len(self.nodes))

    def new_folder(self):
        """One that both users can write."""
        folder = self.work / f"case{next(_serial)}"
        folder.mkdir()
        folder.chmod(0o2775)
        return folder

    def submit(self, body, *directives, user="user1", variables=None):
        """In the script, `pause NAME` waits for `job.resume(NAME)`."""
        folder = self.new_folder()
        lines = ["#!/bin/bash", *(f"#SBATCH {directive}" for directive in directives)]
        lines += ['pause() { touch "$1.reached"; until [ -e "$1.go" ]; do sleep 0.05; done; }', body, ""]
        (folder / "job.sh").write_text("\n".join(lines))
        settings = [f"{name}={value}" for name, value in (variables or {}).items()]
        command = ["env", "-C", folder, *settings, "sbatch", "--parsable", "--open-mode=append", "-o", "out", "job.sh"]
        return Job(self, self.user(*command, user=user).stdout.strip(), folder)

    def complete(self, body, *directives, user="user1"):
        """Run a job that must succeed, and give its output."""
        job = self.submit(body, *directives, user=user)
        assert job.wait() == "COMPLETED", job.output
        return job.output

    def processes(self, pattern, node=None):
        """Ids, as the cluster sees them, of the processes whose command line matches."""
        where = ["--ns", (self.folder / node / "pid").read_text().strip(), "--nslist", "uts"] if node else []
        return self.root("pgrep", *where, "-f", pattern, check=False).stdout.split()

    def agents(self, node=None):
        return self.processes(r"stager\.slurm\.hooks (agent|restart)", node)

    def files_on(self, node):
        return now_under(self.folder / node / "local")

    def leftovers(self):
        tickets = [path for node in self.nodes for path in (self.folder / node / "run").glob("stager/*")]
        users = ",".join(map(str, USERS.values()))
        processes = self.root("pgrep", "-a", "-U", users, check=False).stdout.splitlines()
        cgroups = self.root("find", "/sys/fs/cgroup", "-path", f"*/{self.cgroup}/*/stager", check=False).stdout.split()
        return [*tickets, *cgroups, *processes, *(path for node in self.nodes for path in self.files_on(node))]

    def assert_clean(self):
        """No job, file or process is left, and every node takes jobs."""
        wait_until(lambda: not self.root("squeue", "-h").stdout, 60, "the queue to empty")
        try:
            wait_until(lambda: not self.leftovers(), 5)
        except AssertionError:
            raise AssertionError(f"left behind: {self.leftovers()[:8]}") from None
        assert self.root("sinfo", "-h", "-R").stdout == ""


@dataclass
class Job:
    cluster: Cluster
    id: str
    folder: Path

    @property
    def output(self):
        return (self.folder / "out").read_text() if (self.folder / "out").exists() else ""

    def wait(self, timeout=60):
        """Gives the final state."""
        wait_until(lambda: not self.cluster.root("squeue", "-h", "-j", self.id).stdout, timeout, f"job {self.id}")
        return self.cluster.root("squeue", "-h", "-t", "all", "-o", "%T", "-j", self.id).stdout.split()[0]

    def reach(self, name):
        try:
            wait_until((self.folder / f"{name}.reached").exists, 40)
        except AssertionError:
            raise AssertionError(f"job {self.id} did not reach '{name}':\n{self.output}") from None
        (self.folder / f"{name}.reached").unlink()

    def requeue(self):
        """Lets it start again once the nodes are clean."""
        self.cluster.root("scontrol", "requeuehold", self.id)
        wait_until(lambda: not self.cluster.leftovers())
        wait_until(lambda: self.cluster.root("squeue", "-h", "-o", "%T").stdout.strip() == "PENDING")
        time.sleep(2.1)  # slurmd runs no prolog for a job that it still knows, and forgets jobs at most every 2 s
        self.cluster.root("scontrol", "release", self.id)
        self.cluster.root("scontrol", "update", f"JobId={self.id}", "StartTime=now")

    def resume(self, name):
        (self.folder / f"{name}.go").touch()


def warnings(output):
    return [line for line in output.splitlines() if line.startswith("stager: warning: ")]
