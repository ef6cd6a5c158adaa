import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from stager.history import History
from stager.settings.request import history_root


@dataclass
class Outcome:
    stats: dict
    said: str

    @property
    def warnings(self):
        return [line for line in self.said.splitlines() if line.startswith("stager: warning:")]


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
def job(stager, tmp_path, scratch):
    """`job(paths)` runs a named job that reads them, once all that its history gives is local."""

    def run(paths, *options, name="train", status=0, cwd=tmp_path, env=None):
        stats = tmp_path / "stats.json"
        script = f'cat "$@" </dev/null | cksum; exit {status}'
        options = ["--name", name, "--dest", scratch, "--wait", "all", "--stats", stats, *options]
        result = stager("run", *options, "--", "sh", "-c", script, "-", *paths, cwd=cwd, env=env, check=False)
        assert result.returncode == status, result.stderr
        assert list(scratch.iterdir()) == []
        return Outcome(json.loads(stats.read_text()), result.stderr)

    return run


@pytest.fixture
def history(tmp_path):
    return History(history_root(), "train", str(Path(tmp_path).resolve()))
