"""Which tests are quick, and the order in which the workers take them."""

from pathlib import Path

import pytest

TESTS = Path(__file__).parent

# `make test-quick`: a little of each package. Without root, the few tests in these that mount something skip.
QUICK = (
    "calibration/test_fitting.py",
    "cli/test_plan_command.py",
    "cli/test_stage_command.py",
    "client/test_own_samplers.py",
    "client/test_prefetch.py",
    "client/test_resolver.py",
    "formats/",
    "job/test_staged_run.py",
    "manual/test_references.py",
    "native/contract/test_entry_points.py",
    "planning/",
    "profiles/test_lists.py",
    "recording/",
    "report/test_recorded_frames.py",
    "settings/",
    "sources/packs/test_packing.py",
    "store/",
    "transfer/test_plan_order.py",
    "transfer/test_tuning.py",
)
# Long files go first and quick ones last, so that no worker is left alone with a long one at the end.
LONG = (
    "slurm/",
    "transfer/outputs/",
    "native/test_sanitize",
    "native/cpython/",
    "native/model/",
    "packaging/",
    "benchmarks/",
    "calibration/test_calibrate.py",
    "client/test_frameworks.py",
    "client/test_observer.py",
    "manual/test_blocks.py",
)


def _name(item):
    return str(item.path.relative_to(TESTS))


def _rank(item):
    name = _name(item)
    first = next((rank for rank, start in enumerate(LONG) if name.startswith(start)), len(LONG))
    return first, name.startswith(QUICK)


@pytest.hookimpl(tryfirst=True)  # before xdist reads the marks
def pytest_collection_modifyitems(items):
    items.sort(key=_rank)
    for item in items:
        name = _name(item)
        # One worker takes a whole group. Each worker that ran a Slurm test would start a cluster of its own.
        item.add_marker(pytest.mark.xdist_group("slurm" if name.startswith("slurm/") else name))


if __name__ == "__main__":
    print(*(f"tests/{name}" for name in QUICK))
