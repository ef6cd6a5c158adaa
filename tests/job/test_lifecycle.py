"""One store for a job on a node, deleted only by whoever holds its exclusive lock."""

import builtins
import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from stager.job import learning
from stager.job.session import Job, remove_abandoned
from stager.settings.request import Request, scratch_at
from stager.store import layout
from stager.store.index import Index, manifest_key
from tests.support.commands import run
from tests.support.jobs import STAGER, children

RANKS = """
import os, subprocess, sys
ranks = [subprocess.Popen(sys.argv[2:], env=os.environ | {sys.argv[1]: str(rank)}) for rank in range(3)]
sys.exit(any([rank.wait() for rank in ranks]))
"""


@pytest.mark.parametrize("variable", ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "LOCAL_RANK"])
def test_the_ranks_of_one_launch_share_a_store(dataset, manifest, dest, tmp_path, variable):
    meet = "echo $STAGER_JOB; mktemp -d -p $0 >/dev/null; until [ $(ls $0 | wc -l) = 3 ]; do sleep 0.05; done"
    staged = ["sh", "-c", '"$@"; exit', "-", STAGER, "run", "--manifest", manifest(dataset(3)), "--dest", dest, "--"]
    stores = []
    for launch in ("one", "two"):
        (tmp_path / launch).mkdir()
        env = {"SLURM_JOB_NUM_NODES": 2}
        done = run(sys.executable, "-c", RANKS, variable, *staged, "sh", "-c", meet, tmp_path / launch, env=env)
        stores += set(done.stdout.split())
        assert "warning" not in done.stderr
    assert len(stores) == len(set(stores)) == 2
    assert not os.listdir(dest)


def test_a_store_that_is_being_made_is_safe_from_clean_up(dest, monkeypatch):
    swept = []

    def after_a_sweep(step):
        return lambda *arguments, **options: (
            swept.append(remove_abandoned([dest], True)),
            step(*arguments, **options),
        )[1]

    monkeypatch.setattr(layout, "Locks", type("Swept", (layout.Locks,), {"hold": after_a_sweep(layout.Locks.hold)}))
    monkeypatch.setattr(Index, "create", after_a_sweep(Index.create))
    job = Job.attach(Request(scratch=scratch_at(str(dest))), "key")
    assert swept == [[], []] and job.locks.folder_stands()


def test_a_failure_to_join_deletes_nothing(dest, monkeypatch):
    request = Request(scratch=scratch_at(str(dest)))
    first, real_open, failures = Job.attach(request, "key"), open, [errno.EMFILE]

    def failing_once(path, *arguments, **options):
        if str(path).endswith(layout.REQUEST) and failures:
            raise OSError(failures.pop(), "Too many open files")
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(builtins, "open", failing_once)
    second = Job.attach(request, "key")
    assert not failures and first.locks.folder_stands()
    assert [job.detach().finished for job in (first, second)] == [False, True]
    assert not os.listdir(dest)


def test_a_run_that_was_killed_whole_is_learnt_by_the_next(stager, dataset, dest, wait_until):
    data, options = dataset(5), ["run", "--name", "job", "--dest", dest]
    script = 'cat "$@" >/dev/null; echo; exec sleep 60'
    with subprocess.Popen([STAGER, *options, "--", "sh", "-c", script, "-", *data], stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        processes = [job.pid, *children(job.pid)]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in processes:
                os.kill(process, number)
        job.stdout.read()
    assert "served 5 of 5" in stager(*options, "--wait", "all", "--", "cat", *data).stderr
    assert not os.listdir(dest)


def test_a_home_folder_that_hangs_does_not_hold_the_end(dest, monkeypatch):
    monkeypatch.setattr(learning, "_SECONDS", 0.2)
    monkeypatch.setattr("stager.history.learning.learn", lambda *_: signal.pause())
    job = Job.attach(Request(name="job", scratch=scratch_at(str(dest))), "key")
    Path(job.folder, "recording/node.rec").touch()
    assert job.detach().finished and not os.listdir(dest)
    assert "does not answer" in job.take_messages()[-1]


def test_the_summary_gives_the_agents_state(stager, dataset, manifest, dest, tmp_path):
    def state(plan):
        stager("run", "--manifest", plan, "--dest", dest, "--wait", "all", "--stats", tmp_path / "stats", "--", "true")
        summary = json.loads((tmp_path / "stats").read_text())
        return summary["state"], summary["cause"]

    assert state(manifest(dataset(2))) == ("finished", "")
    degraded, cause = state(tmp_path / "absent")
    assert degraded == "degraded" and "absent" in cause


def test_the_first_open_waits_for_a_packs_plan(stager, dataset, manifest, dest, tmp_path):
    data = dataset(3)
    stager("pack", manifest(data), "-o", tmp_path / "pack")
    job = Job.attach(Request(str(tmp_path / "pack"), scratch=scratch_at(str(dest))), "key")
    job.wait(start_agent=lambda: None)
    assert job.index.head.awaited_until
    run("sh", "-c", ': <"$0"', data[0], env=job.environment(os.environ))  # an open, and no stat before it
    assert not job.index.head.awaited_until


def test_a_kept_store_outlives_one_who_comes_as_its_last_user_leaves(stager, dataset, manifest, dest, monkeypatch):
    plan = manifest(dataset(3))
    stager("stage", plan, "--dest", dest)
    join, refusals = Job._join, [None]
    monkeypatch.setattr(Job, "_join", lambda folder: refusals.pop() if refusals else join(folder))
    job = Job.attach(Request(str(plan), scratch=scratch_at(str(dest)), keep=True), manifest_key(plan))
    assert job.index.head.ready_files == 3


def test_a_job_whose_store_was_wiped_leaves_its_successors_alone(dest):
    request = Request(scratch=scratch_at(str(dest)))
    first = Job.attach(request, "key")
    run("rm", "-r", first.folder)
    second = Job.attach(request, "key")
    first.detach()
    assert second.locks.folder_stands()


def test_a_large_store_is_gone_when_the_run_ends_and_no_link_in_it_is_followed(stager, dataset, manifest, dest):
    data = dataset(1100)
    plant = (
        f'ln -s {data.root} "$STAGER_JOB/files/link"; ln -s {data.root} "$STAGER_JOB/files{data.paths[0].parent}/link"'
    )
    done = stager("run", "--manifest", manifest(data), "--dest", dest, "--wait=all", "--", "sh", "-ec", plant)
    assert "1,100 files" in done.stderr and not os.listdir(dest) and all(path.exists() for path in data.paths)
