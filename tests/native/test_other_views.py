"""In a container a planned path may name another file, which no copy must stand in for."""

import json
import os

import pytest

from tests.contract.staging import Stage, same_output
from tests.support.commands import run
from tests.support.needs import need

UNSHARE = "unshare", "--map-root-user", "--mount"


@pytest.mark.parametrize(
    ("mount", "hits"),
    [("true", 3), ("mount --bind image data", 1), ("mount --bind 'image/b c' 'data/b c'", 2)],
    ids=["nothing", "folder", "file"],
)
def test_reads_what_the_container_has(tmp_path, dest, mount, hits):
    need(run(*UNSHARE, "true", check=False).returncode == 0, "mount namespaces")
    for folder in ("data", "image"):
        (tmp_path / folder).mkdir()
        for name in ("a", "b c"):
            (tmp_path / folder / name).write_text(f"{name} of {folder}\n")
    (tmp_path / "data/linked").write_text("in both\n")
    os.link(tmp_path / "data/linked", tmp_path / "image/linked")
    files, stage = [tmp_path / "data" / name for name in ("linked", "a", "b c")], Stage(tmp_path, dest)
    same_output(stage, files, [*UNSHARE, "sh", "-c", f'{mount} && cat "$@"', "sh", *files], cwd=tmp_path)
    assert json.loads(stage.stats.read_text())["hits"] == hits
