"""Staged two-node jobs under cgroup v2, with the data and the home folders on NFS. For `make test-vm`."""

import os
import random
import shutil
import signal
import sys
import time
import zlib
from pathlib import Path

from benchmarks import slowfs
from stager.store.manifest import Entry, write_manifest
from tests.slurm import cluster as clusters
from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.hanging import hung

FOLDER, EXPORT = Path("/var/tmp/stager-vm"), Path("/export")
DATA = FOLDER / "shared/data"
FILES, PATIENCE = 40, 900
READ = f"/usr/bin/python3 -I -S {FOLDER}/reader.py {FOLDER}/list"
MANIFEST = f"--stage-manifest={FOLDER}/manifest"


def check(claim, holds, details=""):
    print(f"{'ok' if holds else 'FAILED':8}{claim}", flush=True)
    if not holds:
        sys.exit(details or 1)


def wait_until(condition, what):
    """Seldom, to leave the emulated processor to the job."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"waited {PATIENCE} s for {what}"
        time.sleep(3)


def final_state(job):
    wait_until(lambda: not job.cluster.root("squeue", "-h").stdout, "the job's end")
    return job.wait()


def report(node, copies):
    checksum = zlib.crc32(b"".join((EXPORT / f"data/{number}.bin").read_bytes() for number in range(FILES)))
    return f"{node} read {checksum} with {copies} copies"


def save_manifest(name, paths):
    write_manifest(FOLDER / name, [Entry(path.encode(), 5000) for path in paths])
    (FOLDER / name).chmod(0o644)


def start(cluster, body, *directives):
    pause = 'pause() { touch "$1.reached"; until [ -e "$1.go" ]; do sleep 2; done; }'
    return cluster.submit(f"{pause}\n{body}", "-N2", "--mem=400M", *directives)


def reach(job, name):
    wait_until((job.folder / f"{name}.reached").exists, name)


def copies_on(cluster, node):
    return [path for path in cluster.files_on(node) if path.suffix == ".bin"]


def check_end(cluster, job, how, *states):
    state = final_state(job)
    wait_until(lambda: not cluster.leftovers(), "the clean-up")
    # Slurm leaves its own cgroups here, since slurmstepd cannot move to the root of a cgroup namespace.
    cgroups = list(Path("/sys/fs/cgroup").rglob("stager"))
    free = cluster.root("sinfo", "-h", "-o", "%t").stdout.split() == ["idle"]
    claim = f"after {how} ({state}), no file, process or cgroup of ours is left, and both nodes are idle"
    check(claim, state in states and free and not cgroups, f"{cgroups}\n{job.output}")


def normal_end(cluster):
    write = f"echo changed | dd of={DATA}/0.bin conv=notrunc status=none"  # the script runs on n1
    # One step, since the start of another would check every copy anyway.
    reread = f"srun -N1 -wn2 sh -c '{READ}; touch read.reached; until [ -e read.go ]; do sleep 1; done; {READ}'"
    body = f"srun {READ}\npause staged\n{reread} &\n"
    body += f"until [ -e read.reached ]; do sleep 1; done\n{write}\ntouch read.go; wait"
    job = start(cluster, body, f"--stage-profile={DATA}", "--stage-wait=all")
    reach(job, "staged")
    for node in cluster.nodes:
        check(report(node, FILES), report(node, FILES) in job.output, job.output)
    first, second = sorted(min(path.stat().st_ctime for path in copies_on(cluster, node)) for node in cluster.nodes)
    check(f"the second node's first copy came {second - first:.1f} s after the first's", second - first < 5)

    (agent,) = cluster.agents("n2")
    group = Path("/sys/fs/cgroup", cluster.root("cat", f"/proc/{agent}/cgroup").stdout.strip().removeprefix("0::/"))
    limit, weight = int((group.parent / "memory.max").read_text()), int((group / "cpu.weight").read_text())
    score = int(cluster.root("cat", f"/proc/{agent}/oom_score_adj").stdout)
    check(
        f"the agent is under the job's {limit >> 20} MiB, with cpu.weight {weight} and oom_score_adj {score}",
        (limit >> 20, weight, score) == (400, 10, 1000),
    )
    before = report("n2", FILES)
    job.resume("staged")
    check_end(cluster, job, "a normal end", "COMPLETED")
    after = report("n2", FILES - 1)
    seen = job.output.count(before) == 2 and after in job.output
    check(f"a write that n1 closed is read by n2's next open, in a running step: {after}", seen, job.output)


def cancel(cluster):
    job = start(cluster, "srun true; pause staged", MANIFEST, "--stage-wait=all")
    reach(job, "staged")
    check("both nodes hold copies", all(copies_on(cluster, node) for node in cluster.nodes), job.output)
    cluster.user("scancel", job.id)
    check_end(cluster, job, "scancel", "CANCELLED")


def out_of_memory(cluster):
    job = start(cluster, "srun true; pause staged; srun tail /dev/zero", MANIFEST, "--stage-wait=all")
    reach(job, "staged")
    check("both nodes hold copies", all(copies_on(cluster, node) for node in cluster.nodes), job.output)
    job.resume("staged")
    check_end(cluster, job, "an OOM kill", "OUT_OF_MEMORY", "FAILED")
    check("Slurm reported the OOM kill", "oom" in job.output.lower(), job.output)


def outputs(cluster):
    """Each node reads the shard that the other has just closed, and the script then rotates the checkpoints."""
    (old := EXPORT / "data/run/step-1").mkdir(parents=True)
    (old / "0").write_text("old")
    run("chown", "-R", "4241", old.parent)
    meet = "touch $0/$SLURM_PROCID; until ls $0 | grep -qx $((1 - SLURM_PROCID)); do sleep 1; done"
    rank = f'cd "$STAGER_OUTPUTS/step-2"; echo shard$SLURM_PROCID >$SLURM_PROCID; {meet}; cat $((1 - SLURM_PROCID))'
    body = f"""mkdir "$STAGER_OUTPUTS/step-2" {DATA}/meeting; srun sh -ec '{rank}' {DATA}/meeting"""
    job = start(cluster, f'{body} && rm -r "$STAGER_OUTPUTS/step-1"', f"--stage-outputs={DATA}/run")
    check_end(cluster, job, "a job with outputs", "COMPLETED")
    held = {str(path.relative_to(old.parent)): path.is_dir() or path.read_text() for path in old.parent.rglob("*")}
    seen = all(f"shard{number}" in job.output for number in range(2)) and not clusters.warnings(job.output)
    whole = held == {"step-2": True, "step-2/0": "shard0\n", "step-2/1": "shard1\n"}
    check(
        "each node read the other's shard, and the server has the new checkpoint alone",
        seen and whole,
        f"{held}\n{job.output}",
    )


def hung_source(cluster, mount):
    save_manifest("slow", [f"{mount.path}/data/1.bin"])
    job = start(cluster, "srun true; pause copying", f"--stage-manifest={FOLDER}/slow")
    reach(job, "copying")
    wait_until(lambda: mount.counters()["opens"] >= 2, "the agents to read")
    with hung(mount) as server:
        job.resume("copying")
        state = final_state(job)
        wait_until(lambda: not any(map(cluster.files_on, cluster.nodes)), "the clean-up")
        stuck = cluster.root("ps", "-L", "-o", "state=", "-U", "user1").stdout.split().count("D")
        nodes = cluster.root("sinfo", "-h", "-o", "%t").stdout.split()
    os.kill(server, signal.SIGKILL)  # or the cluster's end waits for the slow reads
    claim = f"with {stuck} of the agents' threads unkillable in the source, the job ends and both nodes are idle"
    check(claim, stuck and state == "COMPLETED" and nodes == ["idle"], job.output)


def main(plugstack, *chosen):
    plugin = Path(plugstack).read_text()  # built outside, where that is quick
    FOLDER.mkdir()
    (EXPORT / "data").mkdir()
    for number in range(FILES):
        (EXPORT / f"data/{number}.bin").write_bytes(random.Random(number).randbytes(5000))
    (FOLDER / "list").write_text("".join(f"{DATA}/{number}.bin\n" for number in range(FILES)))
    save_manifest("manifest", (FOLDER / "list").read_text().split())
    run("chown", "-R", "4241", EXPORT / "data")
    shutil.copy(CHECKOUT / "tests/slurm/reader.py", FOLDER)
    with (
        slowfs.mounted(None, EXPORT, FOLDER / "slow-source", io_us=300 * 10**6) as mount,
        clusters.started(FOLDER, Path(sys.prefix), plugin=False, PLUGSTACK=plugin, CLIENTS="/nfs/a /nfs/b") as cluster,
    ):
        print(cluster.root("sbatch", "--version").stdout.strip(), "on Linux", run("uname", "-r").stdout.strip())
        cases = {
            "end": normal_end,
            "cancel": cancel,
            "oom": out_of_memory,
            "outputs": outputs,
            "hang": lambda cluster: hung_source(cluster, mount),
        }
        for name in chosen or cases:
            cases[name](cluster)


if __name__ == "__main__":
    main(*sys.argv[1:])
