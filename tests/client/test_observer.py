"""An unchanged job's DataLoader gives prefetch hints, and the job sees no difference. observed.py is that job."""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from tests.support.commands import run, tool
from tests.support.needs import need

JOB = Path(__file__).with_name("observed.py")
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2]
DATASETS = ["listed", "pairs", "replaced", "numbered", "numbered in order", "global", "annotated", "read by C"]
DATASETS += ["split", "concatenated", "guarded"]
SAMPLERS = ["sequential", "replacement", "generator", "weighted", "subset", "distributed", "single", "yielding"]
SAMPLERS += ["slicing", "bucketing"]
FRAMEWORKS = ["resumed", "resumed with workers", "lightning", "lightning wraps", "accelerate"]
FRAMEWORKS += [f"accelerate {way}" for way in ("split", "seedable", "stateful", "told")]


def run_twice(*groups, launcher=()):
    """For each rank, its uses without stager and with it. The job's Python has no stager."""
    need(tool("python"), "PyTorch and its frameworks in the prefix that STAGER_TEST_TOOLS names")
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": {"OMP_NUM_THREADS": 1, "GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": ""}}
        job = [tool("python"), *launcher, JOB, f"{folder}/data"]
        run(*job, f"{folder}/bare", *groups, **options)
        stager = [sys.executable, "-m", "stager", "run", "--profile", "data", "--dest", folder, "--"]
        run(*stager, *job, f"{folder}/staged", *groups, **options)
        ranks = "01" if launcher else [""]
        return [[json.loads(Path(folder, way + rank).read_text()) for way in ("bare", "staged")] for rank in ranks]


@pytest.fixture(scope="module")
def uses():
    return run_twice("plain", "faults")[0]


@pytest.fixture(scope="module")
def ranks():
    return run_twice("ranks", launcher=TORCHRUN)


def unchanged(name, uses):
    bare, staged = uses
    assert staged[name]["read"]
    assert staged[name]["job"] == bare[name]["job"]
    return staged[name]


def check_hints(use):
    """Only files that this rank reads, nearly all of them, and well ahead."""
    read, hinted = Counter(use["read"]), Counter(use["hinted"])
    assert not hinted - read
    assert hinted.total() > 0.75 * read.total()
    assert use["lead"] > 64


@pytest.mark.parametrize("name", [*DATASETS, *SAMPLERS, "forked", "spawned"])
def test_the_files_are_hinted_ahead_and_the_job_is_the_same(name, uses):
    check_hints(unchanged(name, uses))


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_each_rank_hints_its_own_share_over_epochs_and_a_resume(name, ranks):
    for uses in ranks:
        check_hints(unchanged(name, uses))


def test_files_that_cannot_be_told_get_no_hints(uses):
    assert unchanged("computed", uses)["hinted"] == []


def test_an_order_that_is_not_made_yet_is_hinted_only_as_it_is_drawn(uses):
    use = unchanged("drawing", uses)
    assert use["hinted"] == use["read"][8:]
    assert use["lead"] <= 0


def test_leaving_an_epoch_cancels_all_but_the_queued_batches(uses):
    use = unchanged("left early", uses)
    assert (Counter(use["hinted"]) - Counter(use["read"])).total() <= 4 * 8
    assert use["hinted"][-240:] == use["read"][-240:]


@pytest.mark.parametrize("part", ["find_patterns", "find_order", "path_of", "_attach"])
def test_a_fault_in_the_observer_ends_the_hints_and_nothing_else(part, uses):
    assert len(unchanged(f"broken {part}", uses)["hinted"]) <= 3 * 8


def test_an_error_from_the_jobs_signal_handler_is_not_swallowed(uses):
    assert uses[1]["signal"] == "raised"
