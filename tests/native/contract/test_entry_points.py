import functools

import pytest

from tests.native.contract.jobs import cases, changing, descriptors, reading
from tests.native.contract.staging import Stage, run_cases


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory, scratch):
    @functools.cache
    def of(module, disk):
        folder = tmp_path_factory.mktemp("contract")
        return run_cases(Stage(folder, scratch if disk == "other-disk" else tmp_path_factory.mktemp("scratch")), module)

    return of


@pytest.mark.parametrize("disk", ["other-disk", "same-disk"])
@pytest.mark.parametrize(
    ("module", "case"),
    [
        pytest.param(module, case, id=f"{module.__name__.rpartition('.')[2]}-{case}")
        for module in (reading, changing, descriptors)
        for case in cases.of(module)
    ],
)
def test_same_outcome_from_a_copy(outcomes, module, case, disk):
    plain, staged = (run[case] for run in outcomes(module, disk))
    assert staged["saw"] == plain["saw"]
    assert plain["copies"] == 0 < staged["copies"]
