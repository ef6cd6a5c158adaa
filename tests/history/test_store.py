import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from stager import history as store

DAY = 86400


def add(history, run, size=10, days_ago=0, task=None):
    with history.add(run, task, time.time_ns() - days_ago * DAY * 10**9, files=size, brief=False) as file:
        file.write(bytes(size))


def sizes(history):
    return [run.size for run in history.all_runs()]


def test_the_last_three_runs_are_kept_with_all_their_nodes(history):
    for number in range(1, 6):
        add(history, f"job {number}", number)
        add(history, f"job {number}", 10 * number)
    assert sizes(history) == [55, 44, 33]


def test_a_job_is_bounded_in_bytes(history, monkeypatch):
    monkeypatch.setattr(store, "JOB_BYTES", 250)
    for task in range(6):
        add(history, f"job {task}", 100, task=task)
    assert [run.array_task for run in history.all_runs()] == [5, 4]


def test_the_jobs_that_ran_longest_ago_make_room(history, monkeypatch):
    monkeypatch.setattr(store, "TOTAL_BYTES", 5 * 10**6)
    for age, name in zip((3, 2, 1), "abc", strict=True):
        add(each := replace(history, name=name), "job", 2 * 10**6)
        os.utime(each.folder, (0, time.time() - age))
    assert [each.name for each in store.histories()] == ["b", "c"]


def test_old_runs_and_jobs_are_forgotten(history):
    add(history, "old", 1, days_ago=store.KEPT_DAYS + 1)
    assert history.runs() == []
    add(other := replace(history, name="other"), "job")
    for path in (other.folder, f"{history.root}/swept"):
        os.utime(path, (0, time.time() - (store.KEPT_DAYS + 1) * DAY))
    add(history, "new", 2)
    assert (sizes(history), os.path.exists(other.folder)) == ([2], False)


def test_jobs_that_end_together_leave_a_sound_history(stager, job, dataset, history, tmp_path, scratch):
    data = dataset()
    command = ["run", "--name=train", "--dest", scratch, "--", "cksum", *data]
    with ThreadPoolExecutor(6) as pool:
        said = "".join(pool.map(lambda _: stager(*command, cwd=tmp_path).stderr, range(6)))
    assert "warning:" not in said
    assert len(history.all_runs()) == 3
    assert job(data).stats["hits"] == 20


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-30], lambda data: data[:99] + data[200:]])
def test_damage_is_one_warning_and_a_fresh_start(job, dataset, history, damage):
    data = dataset()
    job(data)
    for path in Path(history.folder).iterdir():
        path.write_bytes(damage(path.read_bytes()))
    second, third = job(data), job(data)
    (warning,) = second.warnings
    assert history.folder in warning
    assert "learning" in second.said
    assert (third.warnings, third.stats["hits"]) == ([], 20)


def test_a_state_folder_that_cannot_be_made_is_one_warning(job, dataset, tmp_path):
    (tmp_path / "state").write_text("a file")
    (warning,) = job(dataset(), env={"XDG_STATE_HOME": tmp_path / "state"}).warnings
    assert "not in the history" in warning


def test_a_newer_history_is_refused_and_left_alone(job, dataset, history):
    data = dataset()
    job(data)
    about = Path(history.folder, "job.json")
    about.write_text(json.dumps(json.loads(about.read_text()) | {"version": 2}))
    before = {path: path.read_bytes() for path in about.parent.iterdir()}
    (warning,) = job(data).warnings
    assert "upgrade stager" in warning
    assert {path: path.read_bytes() for path in about.parent.iterdir()} == before


def test_listing_and_forgetting(stager, job, dataset, history):
    data, odd = dataset(), "[bold]../a\x1b[2J :smile:"
    assert "no job" in stager("history").stdout
    job(data)
    job(data[:7], name=odd)
    rows = stager("history").stdout.splitlines()
    assert rows[1].split()[:5] == ["[bold]../a\\x1b[2J", ":smile:", history.work_folder, "1", "7"]
    assert rows[2].split()[:4] == ["train", history.work_folder, "1", "20"]

    assert stager("history", "--forget", check=False).returncode == 2
    assert stager("history", "--forget", "misspelt", check=False).returncode == 1
    (mine := Path(history.folder, "notes.txt")).write_text("not stager's")
    stager("history", "--forget", "train")
    assert [each.name for each in store.histories()] == [odd]
    assert mine.exists()
    assert "learning" in job(data).said
    stager("history", "--forget", "--all")
    assert store.histories() == []
