"""In a container a planned path may name another file, which no copy must stand in for."""

import json
import os

import pytest

from tests.native.contract.staging import Stage, same_output
from tests.support.commands import run
from tests.support.needs import need

UNSHARE = "unshare", "--map-root-user", "--mount"
# Keeps only the system, the data and what Apptainer is told to bind.
CONTAINER = """
for path in /usr /bin /lib* /proc "$1" $(echo "$APPTAINER_BIND" | tr , " "); do
    if [ -d "$path" ]; then mkdir -p "image$path"; else install -D /dev/null "image$path"; fi
    mount --rbind "$path" "image$path" || exit
done
shift
exec unshare --root=image env LD_PRELOAD="$APPTAINERENV_LD_PRELOAD" STAGER_JOB="$APPTAINERENV_STAGER_JOB" cksum "$@"
"""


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


def test_what_apptainer_is_told_to_bind_is_all_that_a_container_needs(tmp_path, dataset, dest):
    need(run(*UNSHARE, "true", check=False).returncode == 0, "mount namespaces")
    data, stage = dataset(3), Stage(tmp_path, dest)
    same_output(stage, data, [*UNSHARE, "sh", "-c", CONTAINER, "sh", data.root, *data], cwd=tmp_path)
    assert json.loads(stage.stats.read_text())["hits"] == len(data)
