import pytest

from stager.report.page import write_page
from stager.report.report import make_report
from stager.util.errors import StagerError
from tests.profiles.logs import folder, log
from tests.report.runs import READ_ALL, findings, make_files, record, shared_logs

FUTILE = "Staging inputs will not help here"


def test_imagenet_shows_what_tf_darshan_found():
    found = findings(shared_logs("recorded/imagenet"))
    evidence = found["Empty reads at the end of files"].evidence
    assert "128,000 input files took 256,000 reads, 2.0 each, and 128,000 of those (50%)" in evidence
    assert "128,000 of 128,000 input files" in found["Many small files"].evidence
    assert FUTILE not in found


def test_malware_has_small_files_among_large_ones():
    assert "4,420 of 10,868" in findings(folder("malware"))["Many small files"].evidence


def test_a_truncated_log_says_so_first():
    title, finding = next(iter(findings(folder("imagenet-default")).items()))
    assert title == "The log is truncated"
    assert "DARSHAN_CONFIG_PATH" in finding.advice


def test_two_epochs():
    found = findings(folder("dataloader"))
    assert "2.0 passes" in found["The same data is read again and again"].evidence
    assert "I/O is uneven between processes" not in found


def test_imbalance_between_ranks():
    assert "Rank 0 " in findings(shared_logs("public/imbalanced-io.darshan"))["I/O is uneven between ranks"].evidence


def test_a_job_that_only_writes():
    assert "writes" in findings(shared_logs("public/sample.darshan"))[FUTILE].advice


def test_a_job_that_mostly_computes(tmp_path):
    files = make_files(tmp_path / "data", 120)
    script = f"{READ_ALL}\nimport time; time.sleep(2); open(path)"
    found = findings(record(tmp_path / "run", script, *files))
    assert "No copy can save more" in found[FUTILE].evidence
    assert "Many small files" not in found


def test_metadata_bound_on_emulated_storage(tmp_path, slowfs):
    make_files(tmp_path / "data", 150)
    paths = sorted(slowfs(tmp_path / "data").path.glob("*.jpg"))
    script = "import sys\nfor path in sys.argv[1:]: open(path).close()"
    found = findings(record(tmp_path / "run", script, *paths))
    assert "Metadata takes more time than data" in found


def test_small_reads_of_a_large_file(tmp_path):
    script = "import os, sys\nfile = os.open(sys.argv[1], 0)\nfor n in range(9000, 0, -1): os.pread(file, 64, n * 400)"
    found = findings(record(tmp_path / "run", script, *make_files(tmp_path / "data", 1, 4 << 20)))
    assert "9,000 reads of 64 bytes on average. 100% jumped" in found["Small reads of large files"].evidence


def test_mapped_files_are_not_taken_for_idle(tmp_path):
    script = "import mmap, os, sys, time\nmmap.mmap(os.open(sys.argv[1], 0), 0, prot=1)"
    found = findings(record(tmp_path / "run", script, *make_files(tmp_path / "data", 1, 4 << 20)))
    assert list(found) == ["Some files are read through mmap"]


def test_shared_memory_and_installed_packages_are_no_input(tmp_path):
    script = f"{READ_ALL}\nimport mmap; file = open(path + '.shm', 'w+b'); file.truncate(1 << 20)\n"
    script += "mmap.mmap(file.fileno(), 0)"
    found = findings(record(tmp_path / "run", script, *make_files(tmp_path / "site-packages", 120)))
    assert "it read no file" in found[FUTILE].evidence
    assert "Some files are read through mmap" not in found


def test_every_public_log_reports(tmp_path):
    public = shared_logs("public")
    paths = sorted(public.glob("*.darshan"))
    assert paths
    for path in paths:
        report = make_report([str(path)])
        write_page(report, str(tmp_path / "page.html"))
        page = (tmp_path / "page.html").read_text()
        assert path.name in page
        assert "NA&gt;" not in page and ">nan" not in page and " nan" not in page, path


def test_a_log_that_cannot_be_read_says_why():
    with pytest.raises(StagerError, match="bzip2; convert it"):
        findings(folder("bzip2"))


def test_a_parents_log_alone_is_no_verdict():
    report = make_report([str(log("dataloader"))])
    assert "4 more logs of this job" in report.warnings[0]
    assert FUTILE not in [finding.title for finding in report.subjects[0].findings]


def test_one_worker_does_most_of_the_reading(tmp_path):
    script = """
import os, sys
for share in (20_000, 100, 100):
    if not os.fork():
        for _ in range(share): open(sys.argv[1], 'rb').read()
        os._exit(0)
    os.wait()
"""
    found = findings(record(tmp_path / "run", script, *make_files(tmp_path / "data", 1, 100_000)))
    assert "over 3 processes" in found["I/O is uneven between processes"].evidence
