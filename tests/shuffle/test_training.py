"""examples/train_images.py with real PyTorch."""

import json
import os
from pathlib import Path

from tests.support import CHECKOUT
from tests.support.commands import run


def test_losses_are_the_same_to_the_bit(torch_python, stager, manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT / "examples"), prepend=os.pathsep)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    data, stats = tmp_path / "pictures", tmp_path / "stats.json"
    command = [torch_python, Path(__file__).with_name("trainings.py"), data]
    plain = json.loads(run(*command).stdout)

    options = ["--manifest", manifest(data.glob("*/*.jpg")), "--budget", "2MB", "--dest", tmp_path, "--stats", stats]
    staged = json.loads(stager("run", *options, "--", *command, "--tell-order").stdout)

    assert list(staged) == ["two ranks", "no workers", "fork", "persistent", "spawn"]
    for way, result in staged.items():
        assert result["losses"] == plain[way]["losses"], way
        assert len({line.split()[-1] for line in result["losses"]}) == (4 if way == "two ranks" else 2)
        assert result["hits"] > 0, way
    assert json.loads(stats.read_text())["evicted_files"] > 0
