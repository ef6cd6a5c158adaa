import json

import pandas as pd
import pytest

from stager.report import from_darshan
from stager.report.frames import load_profile
from stager.util.errors import StagerError
from tests.profiles.logs import folder, log, truth
from tests.report.runs import shared_logs


@pytest.fixture(scope="module")
def loader():
    return load_profile(folder("dataloader"))


def test_files_equal_the_workloads_truth():
    files = load_profile(log("malware")).files.set_index("path")
    rows = pd.DataFrame(truth("malware")).set_index("path")
    files = files.loc[rows.index]
    assert files["reads"].tolist() == rows["reads"].astype(int).tolist()
    assert files["extent"].tolist() == rows["size"].astype(int).tolist()
    assert (files["empty_reads"] == 1).all()
    assert (files["consecutive_reads"] == files["reads"]).all()


def test_what_darshan_cannot_tell_is_missing(loader):
    assert loader.files[["size", "hits", "mmaps", "open_seconds"]].isna().all(axis=None)
    assert loader.operations["mmaps"] is pd.NA
    assert loader.file_sizes["by_size"].isna().all()
    assert loader.filter(file="*.JPEG").file_sizes["by_extent"].sum() == 2000


def test_stdio_reads_have_no_size_or_order():
    run = load_profile(log("mixed"))
    through_stdio = run.records[run.records["sequential_reads"].isna()]["reads"].sum()
    assert through_stdio > 0
    assert run.read_sizes["unknown"] == run.access_patterns.loc["unknown", "reads"] == through_stdio
    assert run.read_sizes.sum() == run.access_patterns["reads"].sum() == run.totals["reads"]


def test_dxt_agrees_with_the_counters(loader):
    images = loader.filter(file="*.JPEG")
    assert images.calls["bytes"].sum() == images.totals["bytes_read"] == 391_987_758
    assert len(images.calls) == images.totals["reads"]
    assert images.calls["start"].is_monotonic_increasing
    assert images.timeline.attrs["basis"] == "single calls"
    assert images.timeline["read"].sum() * images.timeline.attrs["step"] == pytest.approx(391_987_758)


def test_a_huge_trace_is_cut_with_a_warning(monkeypatch):
    monkeypatch.setattr(from_darshan, "MOST_CALLS", 100)
    run = load_profile(folder("dataloader"))
    assert len(run.calls) == 100
    assert any("only 100 of the calls" in warning for warning in run.warnings)
    assert run.timeline.attrs.get("basis") != "single calls"


def test_workers_share_files(loader):
    images = loader.filter(file="*.JPEG")
    assert len(images.processes) == 4
    assert len(images.shared_files) == len(images.records) - 2000 > 0


def test_a_log_named_twice_counts_once(loader):
    assert load_profile([folder("dataloader"), log("dataloader")]).totals.equals(loader.totals)


def test_a_record_for_all_ranks_counts_once():
    run = load_profile(shared_logs("public/sample.darshan"))
    assert run.shared_files["ranks"].max() == 2048
    assert run.ranks["bytes_written"].sum() == run.totals["bytes_written"]
    assert run.filter(rank=-1).totals["bytes_written"] == run.ranks.loc[-1, "bytes_written"] > 2e12


@pytest.mark.parametrize(
    ("name", "reason"),
    [("missing", "No such file"), ("list.txt", "not a Darshan log"), ("data", "no Darshan log, recording")],
)
def test_other_sources_are_refused(tmp_path, name, reason):
    folder("mixed")
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a.jpg").write_text("a")
    (tmp_path / "list.txt").write_text(json.dumps("a.jpg"))
    with pytest.raises(StagerError, match=f"{name}.*{reason}"):
        load_profile(tmp_path / name)
