import json
import os
import shlex
import sys

from tests.profiles.logs import log
from tests.support.commands import run


def test_plan_fits_a_terminal_and_its_next_command_works(stager, tmp_path):
    output = stager("plan", log("malware"), "--budget", "9GB", cwd=tmp_path, env={"COLUMNS": 80}).stdout
    assert os.listdir(tmp_path) == []
    *summary, again, _ = output.splitlines()
    assert max(map(len, summary)) <= 80
    assert "4,420 files, about 3.7 GB" in output
    assert "sizes are estimates" in output
    stager(*shlex.split(again)[1:], cwd=tmp_path)
    assert stager("show", tmp_path / "job.manifest").stdout.startswith("4,420 files, 3.7 GB\n")


def test_json(stager, dataset):
    summary = json.loads(stager("plan", dataset(size=[10, 20, 3 << 20]).root, "--json").stdout)
    totals = {"files": 3, "files_read": 3, "bytes_read": 30 + (3 << 20), "reads": 3, "bytes_written": 0}
    assert summary["profile"] == totals | {"partial": False}
    assert summary["selected"] == {"files": 2, "bytes": 30, "sizes_checked": True}
    assert summary["warnings"] == []


def test_odd_names_reach_a_pipe_as_they_are_and_a_reader_as_text(stager, tmp_path):
    (tmp_path / "data").mkdir()
    paths = sorted(str(tmp_path / "data" / name) for name in ("new\nline", "caf\udce9", "[bold]x", "\x1b[2J"))
    for path in paths:
        os.mknod(path)
    stager("plan", tmp_path / "data", "-o", tmp_path / "m")
    assert stager("show", tmp_path / "m", "--paths", "-0").stdout.split("\0") == [*paths, ""]
    assert "\\x1b[2J" in stager("show", tmp_path / "m").stdout
    assert "/[red]/" in stager("plan", tmp_path / "data", "--remap", "/[red]=/x").stdout


def test_a_file_that_is_no_manifest_is_not_overwritten(stager, dataset, tmp_path):
    listing = dataset(2).write_list(tmp_path / "list")
    before = listing.read_bytes()
    assert "not a manifest" in stager("plan", listing, "-o", listing, check=False).stderr
    assert listing.read_bytes() == before


def test_demo_serves_hits_and_leaves_nothing(stager, tmp_path):
    assert "The same result, with" in stager("demo", env={"TMPDIR": tmp_path}).stdout
    assert os.listdir(tmp_path) == []


def test_demo_without_pydarshan():
    script = "import sys; sys.modules['darshan'] = None; from stager.cli import main; sys.exit(main(['demo']))"
    output = run(sys.executable, "-c", script).stdout
    assert "PyDarshan" in output
    assert "The same result, with" in output
