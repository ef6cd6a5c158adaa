"""What a job wrote, created or renamed into place is never planned, and is not read-only."""

import os
import platform
import sys

import pytest

import stager as package
from stager.history import History
from stager.history.recalling import recall
from stager.planning.plan import make_plan
from stager.planning.policy import load_policy
from stager.profiles import read_profile
from stager.settings.request import Request
from tests.profiles.altered import with_rename_onto
from tests.profiles.logs import folder, planned

RENAMEAT2 = {"x86_64": 316, "aarch64": 276}[platform.machine()]
START = f"""
import ctypes, os, subprocess, sys, time
def read(name): open(name, 'rb').read()
def write(name): open(name, 'wb').write(b'x' * 100)
def unseen(script): subprocess.run(['/bin/sh', '-c', script], env={{}}, check=True)
def raw_rename(old, new): assert not ctypes.CDLL(None).syscall({RENAMEAT2}, -100, old, -100, new, 0)
read('input')
"""
JOBS = {
    "renamed": ("write('tmp'); os.rename('tmp', 'out/x'); read('out/x')", "read-after-write"),
    "renamed after the read": ("read('out/x'); write('tmp'); os.replace('tmp', 'out/x')", "write-after-read"),
    "renamed by a system call": ("write('tmp'); raw_rename(b'tmp', b'out/x'); read('out/x')", "read-after-write"),
    "renamed by a system call after the read": (
        "read('out/x'); time.sleep(0.05); write('out/tmp'); raw_rename(b'out/tmp', b'out/x')",
        "write-after-read",
    ),
    "linked": ("write('tmp'); os.unlink('out/x'); os.link('tmp', 'out/x'); read('out/x')", "read-after-write"),
    "written unseen": ("unseen('echo new >out/x'); read('out/x')", "read-after-write"),
    "written before its reader began": ("unseen('echo new >out/x'); os.system('cksum out/x')", "read-after-write"),
    "in a renamed folder": (
        "os.rename('out', 'old'); os.mkdir('new'); write('new/x'); os.rename('new', 'out'); read('out/x')",
        "read-after-write",
    ),
    "in a folder renamed after the read": (
        "read('out/x'); os.rename('out', 'old'); os.mkdir('new'); write('new/x'); os.rename('new', 'out')",
        "read-write",
    ),
}


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    (tmp_path / "work/out").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")
    make_inputs()


def make_inputs():
    for name in ("input", "out/x"):
        with open(name, "w") as file:
            file.write("made just before the job")


def planned_here(profile):
    paths = planned(make_plan(profile, load_policy("all")))
    return [os.path.relpath(path) for path in paths if path.startswith(os.getcwd())]


def seen_in(source):
    """The planned files, and the kinds of the input and the output."""
    kinds = package.load_profile(source).files.set_index("path")["kind"]
    return planned_here(read_profile([str(source)])), *(kinds[os.path.abspath(name)] for name in ("input", "out/x"))


@pytest.mark.parametrize("name", JOBS)
def test_in_a_recording(stager, tmp_path, name):
    script, kind = JOBS[name]
    stager("record", "-o", tmp_path / "rec", "--", sys.executable, "-ISc", START + script)
    assert seen_in(tmp_path / "rec") == (["input"], "read-only", kind)


def test_in_a_profiled_block(stager, tmp_path):
    script = f"{START}import stager\nwith stager.profile('../steps'): read('input'); {JOBS['renamed'][0]}"
    stager("record", "-o", tmp_path / "rec", "--", sys.executable, "-c", script)
    assert seen_in(tmp_path / "steps") == (["input"], "read-only", "read-after-write")


def test_inputs_made_anew_between_two_runs_stay_inputs(stager, tmp_path):
    for _ in range(2):
        make_inputs()
        stager("record", "-o", tmp_path / "rec", "--", "cksum", "input", "out/x")
    assert seen_in(tmp_path / "rec") == (["input", "out/x"], "read-only", "read-only")


@pytest.mark.parametrize("name", ["renamed after the read", "written unseen"])
def test_in_the_history(stager, scratch, name):
    stager("run", "--name", "job", "--dest", scratch, "--", sys.executable, "-ISc", START + JOBS[name][0])
    request = Request(name="job", work_folder=os.getcwd())
    assert planned_here(recall(History.of(request).runs(), request, print)) == ["input"]


@pytest.mark.parametrize("renamed", ["file", "folder"])
def test_in_a_darshan_log(tmp_path, renamed):
    worker = max(folder("dataloader").glob("*.darshan"))
    first, second, *_ = paths = read_profile([str(worker)]).files.path.tolist()
    target = first if renamed == "file" else os.path.dirname(second)
    (tmp_path / "a.darshan").write_bytes(with_rename_onto(worker.read_bytes(), target))
    outputs = {os.fsdecode(path) for path in paths if (path + b"/").startswith(target + b"/")}
    inputs = set(map(os.fsdecode, paths)) - outputs
    assert outputs and inputs
    assert set(planned(make_plan(read_profile([str(tmp_path / "a.darshan")]), load_policy("all")))) == inputs
    assert set(package.load_profile(tmp_path / "a.darshan").filter(kind="read-only").files["path"]) == inputs
