import shutil
from pathlib import Path


def test_a_newer_version_is_refused(stager, home):
    board = home / ".local/state/stager/jobs/lab.7.1.1700000000"
    summary = shutil.copytree(Path(__file__).with_name("version-1.board"), board) / "n1.json"
    summary.write_text(summary.read_text().replace('"version": 1', '"version": 2'))
    result = stager("status", "7", check=False)
    assert result.returncode == 1 and f"{summary}: the summary has version 2" in result.stderr
