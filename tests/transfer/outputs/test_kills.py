"""A job that rotates checkpoints is killed at seeded moments, with or without the process that drains."""

import contextlib
import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from stager.job.flushing import flush_abandoned
from stager.transfer.bandwidth import Bandwidth
from tests.support.jobs import STAGER, children
from tests.transfer.outputs.nodes import Nodes

PARTS = ("model", "optimizer", "state")
JOB = """
import os, shutil, sys, time
os.chdir(os.environ["STAGER_OUTPUTS"])
told = os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
print(flush=True)
for step in range(1, 10**6):
    os.mkdir(f"ckpt-{step}")
    for name in (*(f"ckpt-{step}/{part}" for part in ("model", "optimizer", "state")), "last"):
        with open(name, "wb", 0) as file:
            for _ in range(3):
                file.write(b"%08d" % step * 12_000)
                time.sleep(0.004)
        os.write(told, f"closed {name} {step}\\n".encode())
    os.write(told, f"removing ckpt-{step - 1} 0\\n".encode())
    shutil.rmtree(f"ckpt-{step - 1}")
    time.sleep(0.45 * (step % 2))
"""


def contents(step):
    return b"%08d" % step * 36_000


def furnish(final):
    (final / "ckpt-0").mkdir(parents=True)
    for name in (*(f"ckpt-0/{part}" for part in PARTS), "last"):
        (final / name).write_bytes(contents(0))


def require_sound(final):
    """Only whole files under their real names, and a complete checkpoint. Gives the newest."""
    for path in [*final.glob("ckpt-*/*"), final / "last"]:
        if path.suffix != ".interrupted":
            data = path.read_bytes()
            assert data == contents(int(data[:8] if path.name == "last" else path.parent.name[5:])), path
    return max(int(path.name[5:]) for path in final.glob("ckpt-*") if all((path / part).exists() for part in PARTS))


def kill_and_check(folder, seed):
    rng, final, dest, told = random.Random(seed), folder / "final", folder / "dest", folder / "told"
    furnish(final)
    command = [STAGER, "run", "--outputs", final, "--dest", dest, "--", sys.executable, "-S", "-c", JOB, told]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as wrapper:
        wrapper.stdout.readline()
        supervisor, *_, job = children(wrapper.pid)
        time.sleep(rng.uniform(0, 1.2))
        victims = [[job], [supervisor, job], [job, supervisor]][seed % 3]
        for victim in victims:
            with contextlib.suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
            time.sleep(rng.choice([0, rng.uniform(0, 0.15)]))
        errors = wrapper.communicate()[1]
    assert wrapper.returncode == -signal.SIGKILL
    require_sound(final)
    for left in dest.iterdir():
        assert "stager flush" in errors
        assert not (left / "about.json").exists() or flush_abandoned(str(left), Bandwidth(0))
    newest, events = require_sound(final), [line.split() for line in told.read_text().splitlines()]
    removed = {name for event, name, _ in events if event == "removing"}
    for name, step in ((name, int(step)) for event, name, step in events if event == "closed"):
        assert name == "last" or name.partition("/")[0] in removed or (final / name).read_bytes() == contents(step)
        assert not name.endswith("state") or newest >= step
    return newest


@pytest.mark.timeout(900)
def test_the_newest_complete_checkpoint_survives_any_kill(tmp_path):
    with ThreadPoolExecutor(6) as threads:
        newest = list(threads.map(lambda seed: kill_and_check(tmp_path / str(seed), seed), range(200)))
    assert len(set(newest)) > 2


RANK = """
import os, shutil, sys, time
rank, told = int(sys.argv[1]), sys.argv[2]
os.chdir(os.environ["STAGER_OUTPUTS"])
def save(name, step):
    with open(f"ckpt-{step}/{name}", "wb", 0) as file:
        for _ in range(3):
            file.write(b"%08d" % step * 12_000)
            time.sleep(0.004)
    open(f"{told}/{name}-{step}", "w").close()
def await_file(name):
    while not os.path.exists(f"{told}/{name}"):
        time.sleep(0.005)
print(flush=True)
for step in range(1, 10**6):
    os.makedirs(f"ckpt-{step}", exist_ok=True)
    save(("model", "optimizer")[rank], step)
    await_file(f"{('optimizer', 'state')[rank]}-{step}")
    if rank == 0:
        save("state", step)
        shutil.rmtree(f"ckpt-{step - 1}")
    time.sleep(1.3 * (step % 2))
"""


def kill_nodes_and_check(folder, seed):
    rng, final = random.Random(seed), folder / "final"
    furnish(final)
    nodes = Nodes(folder / "nodes", final)
    jobs = [nodes.run(rank, sys.executable, "-S", "-c", RANK, rank, nodes.folder) for rank in range(2)]
    assert [job.stdout.readline() for job in jobs] == ["\n", "\n"]
    time.sleep(rng.uniform(0, 4))
    # Supervisors first, since one that outlived the other node would wait a minute for it.
    victims = [[children(job.pid)[end] for job in rng.sample(jobs, 2)] for end in ((0, -1) if seed % 3 else (-1,))]
    for victim in (victim for each in victims for victim in each):
        with contextlib.suppress(ProcessLookupError):
            os.kill(victim, signal.SIGKILL)
        time.sleep(rng.choice([0, rng.uniform(0, 0.15)]))
    for job in jobs:
        job.communicate()
    require_sound(final)
    first = rng.randrange(2)
    flushes = [nodes.flush(node) for node in (first, 1 - first, first)]
    assert [status for _, status in flushes[1:]] == [0, 0] and nodes.leftovers() == [], flushes
    newest = require_sound(final)
    assert newest >= max((int(path.name[6:]) for path in nodes.folder.glob("state-*")), default=0)
    return newest


@pytest.mark.timeout(900)
@pytest.mark.usefixtures("nodes")
def test_a_checkpoint_sharded_over_two_nodes_survives_any_kill(tmp_path):
    with ThreadPoolExecutor(4) as threads:
        newest = list(threads.map(lambda seed: kill_nodes_and_check(tmp_path / str(seed), seed), range(24)))
    assert len(set(newest)) > 2
