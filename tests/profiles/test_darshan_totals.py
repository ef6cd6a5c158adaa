import itertools
import json
import os
from dataclasses import asdict
from pathlib import Path

import pytest

from stager.planning.plan import make_plan
from stager.planning.policy import load_policy
from stager.profiles.darshan.logs import read_commands
from tests.profiles.logs import LOGS, by_name, folder, log, read, truth
from tests.support.needs import need


@pytest.fixture
def all_logs():
    need(os.environ.get("STAGER_TEST_LOGS"), "the folder of public and recorded logs in STAGER_TEST_LOGS")
    folder("")
    return Path(os.environ["STAGER_TEST_LOGS"])


def plain_or_zipped(path):
    return path if path.exists() else f"{path}.gz"


def test_totals_equal_those_of_darshan_parser():
    for name, expected in json.loads((LOGS / "totals.json").read_text()).items():
        assert asdict(read(plain_or_zipped(folder(name))).totals) == expected, name


@pytest.mark.parametrize("kind, key", [("public", "without_standard_streams"), ("recorded", "without_pseudo_files")])
def test_totals_of_every_format_and_byte_order(all_logs, kind, key):
    logs = json.loads((all_logs / kind / "expected.json").read_text())["logs"]
    assert logs
    for name, expected in logs.items():
        if "bzip2" not in name:
            profile = read(plain_or_zipped(all_logs / kind / name))
            assert asdict(profile.totals).items() <= expected[key].items(), name
            assert profile.partial == bool({"POSIX", "STDIO"} & set(expected["partial_modules"])), name


def test_an_empty_log_plans_nothing_and_succeeds(all_logs, stager):
    summary = json.loads(stager("plan", all_logs / "public/empty_log.darshan", "--json").stdout)
    assert summary["selected"]["files"] == summary["profile"]["files"] == 0
    assert "no file being read" in stager("plan", all_logs / "public/empty_log.darshan").stdout


def test_an_anonymised_log_is_not_staged(all_logs):
    plan = make_plan(read(all_logs / "public/nonmpi_dxt_anonymized.darshan"), load_policy("all"))
    assert not len(plan.chosen)
    assert "anonymised" in plan.advice


def test_workers_are_merged_in_first_read_order():
    rows = truth("dataloader")
    plan = make_plan(read(folder("dataloader")), load_policy("small-files"))
    files = plan.profile.files
    bytes_read, first_seen = {}, {}
    for row in rows:
        bytes_read[row["path"]] = bytes_read.get(row["path"], 0) + int(row["bytes_read"])
        first_seen.setdefault(row["path"], float(row["time"]))
    assert bytes_read.items() <= dict(zip(map(os.fsdecode, files.path), files.bytes_read, strict=True)).items()
    times = [first_seen[path] for entry in plan.entries() if (path := os.fsdecode(entry.path)) in first_seen]
    assert len(times) == 2000
    assert max(earlier - later for earlier, later in itertools.pairwise(times)) < 0.01


@pytest.mark.parametrize("run", ["dataloader-killed", "pytorch"])
def test_a_folder_gives_every_workers_files(run):
    profile = read(folder(run))
    assert sum(path.endswith(b".JPEG") for path in profile.files.path) == 2000
    assert profile.warnings == []


def test_a_log_named_twice_counts_once():
    assert read(log("mixed"), folder("mixed")).totals == read(log("mixed")).totals


def test_counters_that_mislead():
    files = read(log("quirks")).files
    assert by_name(files, files.empty_reads)["edges"] == 1
    assert by_name(files, files.read_sizes)["edges"] == [1, 2, 2, 2, 2, 2, 1, 0, 0, 0]
    assert by_name(files, files.bytes_read)["np_fromfile_1M"] == 1 << 20
    assert by_name(files, files.passes)["stale_fd_10"] == 1
    assert by_name(files, files.size)["np_memmap_1M"] == -1
    assert by_name(files, files.size)["new\nline\ttab"] == 10


def test_command_lines_leave_out_bad_logs(tmp_path):
    (tmp_path / "bad.darshan").write_text("no log")
    good = [str(log("mixed")), str(log("malware"))]
    commands = read_commands([good[0], str(tmp_path / "bad.darshan"), good[1]])
    assert list(commands) == good
    assert all("train.py" in command for command in commands.values())
