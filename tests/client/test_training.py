"""examples/train_images.py with real PyTorch."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.waiting import wait_until


def test_losses_are_the_same_to_the_bit(torch_python, stager, manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT / "examples"), prepend=os.pathsep)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    data, stats = tmp_path / "pictures", tmp_path / "stats.json"
    command = [torch_python, Path(__file__).with_name("trainings.py"), data]
    with ThreadPoolExecutor() as pool:  # side by side, since most of the time goes to importing torch
        plain_run = pool.submit(run, *command)
        wait_until(lambda: data.exists() or plain_run.done(), 300, "the pictures")
        assert data.exists(), plain_run.result().stderr
        options = ["--manifest", manifest(data.glob("*/*.jpg")), "--budget=2MB", "--dest", tmp_path, "--stats", stats]
        staged = json.loads(stager("run", *options, "--", *command, "--tell-order").stdout)
    plain = json.loads(plain_run.result().stdout)

    assert list(staged) == ["two ranks", "no workers", "fork", "persistent", "spawn"]
    for way, result in staged.items():
        assert result["losses"] == plain[way]["losses"], way
        assert len({line.split()[-1] for line in result["losses"]}) == (4 if way == "two ranks" else 2)
        assert result["hits"] > 0, way
    assert json.loads(stats.read_text())["evicted_files"] > 0
