import sys

import pytest

from stager.report.report import make_report
from stager.util.errors import UsageError
from tests.profiles.logs import folder
from tests.report.runs import READ_ALL, make_files, record


def report_of(*sources, rule="guess"):
    return make_report(list(map(str, sources)), rule)


def test_the_staged_run_is_after_in_any_order(tmp_path, manifest, stager):
    files = make_files(tmp_path / "data", 120)
    staging = [sys.executable, "-m", "stager", "run", "--manifest", manifest(files), "--wait", "all"]
    staged = record(tmp_path / "staged", READ_ALL, *files, before=[*staging, "--dest", tmp_path, "--"])
    plain = record(tmp_path / "plain", READ_ALL, *files)

    report = report_of(staged, plain)
    assert [subject.name for subject in report.subjects] == [str(plain), str(staged)]
    assert "on 120 of" in report.subjects[1].findings[0].evidence
    assert {figure.name: figure.values for figure in report.figures}["Opens served locally"] == [0, 120]
    output = " ".join(stager("report", staged, plain).stdout.split())
    assert "because only one was staged" in output
    assert "Before After Change" in output

    assert report_of(staged, plain, rule="compare").subjects[0].name == str(staged)
    (merged,) = report_of(staged, plain, rule="merge").subjects
    assert merged.run.filter(file="*.jpg").totals["opens"] == 240


def test_the_logs_of_one_job_are_one_run():
    report = report_of(*folder("pytorch").glob("*.darshan"))
    assert report.verdict is None
    assert report.explanation.startswith("9 sources added up as one run")


def test_the_logs_of_two_jobs_are_two_runs():
    report = report_of(*folder("pytorch").glob("*.darshan"), *folder("dataloader").glob("*.darshan"))
    assert [subject.about.partition(",")[0] for subject in report.subjects] == ["5 Darshan logs", "9 Darshan logs"]
    assert "one ended before the other began" in report.explanation
    before, after = (subject.run.timeline for subject in report.subjects)
    assert before.attrs["step"] == after.attrs["step"]
    assert after["read"].sum() * after.attrs["step"] == pytest.approx(391_987_758)


def test_different_work_is_no_speed_up():
    assert report_of(folder("malware"), folder("pytorch")).verdict.title == "The two runs did different work"


def test_three_runs_are_added_up_and_never_compared():
    sources = folder("mixed"), folder("quirks"), folder("pytorch")
    assert "look like 3 runs" in report_of(*sources).explanation
    with pytest.raises(UsageError, match="two different sources, not 3"):
        report_of(*sources, rule="compare")
