import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from stager.recording import is_recording, read_recording, rows
from stager.recording.saved import save_recording
from stager.util.errors import StagerError

FIXTURES = Path(__file__).parents[2] / "formats"
ON_REQUEST = "import sys\nfor line in sys.stdin: open(line.strip(), 'rb').read(); print(flush=True)"


def test_stretches_of_a_running_job_hold_only_their_own_reads(recorder, dataset, tmp_path):
    first, both, second = dataset(size=[10, 20, 30])
    env = os.environ | recorder.env | {"STAGER_RECORD_CALLS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", ON_REQUEST], env=env, **pipes) as job:

        def after_reading(*paths):
            for path in paths:
                print(path, file=job.stdin, flush=True)
                job.stdout.readline()
            return recorder.read()

        earlier = after_reading(first, both)
        stretch = after_reading(both, second).since(earlier)

    assert stretch.paths == [bytes(both), bytes(second)]
    assert stretch.files[["opens", "bytes_read"]].tolist() == [(1, 20), (1, 30)]
    assert (stretch.files["first_read_ns"] > earlier.taken_ns).all()
    assert np.bincount(stretch.calls["file"], stretch.calls["length"]).tolist() == [20, 30]

    save_recording(stretch, tmp_path / "saved/first.rec.npz")
    saved = read_recording(tmp_path / "saved")
    assert (saved.processes, saved.paths, saved.taken_ns) == (stretch.processes, stretch.paths, stretch.taken_ns)
    assert (saved.files == stretch.files).all() and (saved.calls == stretch.calls).all()

    save_recording(stretch, tmp_path / "saved/second.rec.npz")
    twice = read_recording(tmp_path / "saved")
    assert (twice.paths, twice.files["path"].tolist(), twice.calls["file"].max()) == (stretch.paths, [0, 1, 0, 1], 3)


@pytest.mark.parametrize("name", ["recording-1.rec", "recording-1.rec.npz"])
def test_version_1_still_opens(name):
    recording = read_recording(FIXTURES / name)
    assert is_recording(FIXTURES / name) and recording.complete
    assert recording.paths == [b"/tmp/data/a.bin", b"/tmp/data/b.bin"]
    assert recording.files[["size", "opens", "reads", "bytes_read"]].tolist() == [(100, 1, 2, 100), (5000, 1, 2, 5000)]
    assert [(process.command[0], process.rank) for process in recording.processes] == [("cat", 3)]
    assert recording.calls["length"].sum() == 5100


@pytest.mark.parametrize("name", ["recording-1.rec", "recording-1.rec.npz"])
def test_a_newer_version_is_refused(monkeypatch, name):
    monkeypatch.setattr(rows, "VERSION", 0)
    with pytest.raises(StagerError, match=f"{name}: the recording has version 1"):
        read_recording(FIXTURES / name)


@pytest.mark.parametrize("name", ["recording-1.rec", "recording-1.rec.npz"])
def test_damage_gives_sound_rows_or_an_error_that_names_the_file(tmp_path, name):
    whole, rng = (FIXTURES / name).read_bytes(), random.Random(0)
    for _ in range(300):
        damaged = bytearray(whole[: rng.choice([len(whole), rng.randrange(1, len(whole))])])
        for _ in range(rng.randrange(8)):
            damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        (tmp_path / name).write_bytes(damaged)
        try:
            recording = read_recording(tmp_path / name)
        except StagerError as error:
            assert name in str(error)
        else:
            assert (recording.files["path"] < len(recording.paths)).all()
            assert (recording.calls["file"] < len(recording.files)).all()


def test_a_cut_file_is_incomplete(tmp_path):
    (tmp_path / "node.rec").write_bytes((FIXTURES / "recording-1.rec").read_bytes()[:-100])
    assert not read_recording(tmp_path).complete


def test_other_things_are_not_recordings(tmp_path):
    (tmp_path / "train.rec").write_bytes(b"\x0a\x23\xd7\xce RecordIO")
    assert not is_recording(tmp_path)
    with pytest.raises(StagerError, match=r"train\.rec is not a recording"):
        read_recording(tmp_path)
    with pytest.raises(StagerError, match="absent: No such file"):
        read_recording(tmp_path / "absent")
