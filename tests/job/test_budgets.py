"""The planner and the copier must count space alike."""

import json

import pytest


@pytest.fixture
def staged(stager, dest, tmp_path):
    def run(*options):
        stager("run", *options, "--dest", dest, "--wait", "all", "--stats", tmp_path / "stats", "--", "true")
        return json.loads((tmp_path / "stats").read_text())

    return run


@pytest.mark.parametrize("budget", [200_000, 3_000_000])
def test_a_manifest_fits_the_budget_that_it_was_planned_for(stager, staged, dataset, tmp_path, budget):
    stager("plan", dataset(1000, 3000).root, "--budget", budget, "-o", tmp_path / "plan")
    stats = staged("--manifest", tmp_path / "plan", "--budget", budget)
    assert stats["staged_files"] == stats["planned_files"]
    assert budget - 50_000 < stats["tiers"][0]["bytes"] <= budget


@pytest.mark.parametrize("budget", [200_000, 1_000_000])
def test_the_names_of_files_that_do_not_fit_leave_room_for_those_that_do(staged, dataset, budget):
    stats = staged("--profile", dataset(1000, 3000).root, "--budget", budget)
    assert stats["staged_files"] >= stats["planned_files"] - 2 > budget / 4096 / 3
