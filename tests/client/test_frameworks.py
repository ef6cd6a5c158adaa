"""Accelerate, Lightning and torchdata treat a wrapped sampler as they treat a bare one. One run serves every test."""

import functools
import json
import tempfile
from pathlib import Path

import pytest

from tests.support.commands import run
from tests.support.needs import need

INSTALLED = "import importlib.util as u; assert all(map(u.find_spec, ('accelerate', 'lightning', 'torchdata')))"


@functools.cache
def run_once(python):
    need(run(python, "-c", INSTALLED, check=False).returncode == 0, "accelerate, lightning and torchdata beside torch")
    with tempfile.TemporaryDirectory() as folder:
        run(python, Path(__file__).with_name("frameworks.py"), "results", cwd=folder, env={"OMP_NUM_THREADS": 1})
        return json.loads(Path(folder, "results").read_text())


@pytest.fixture
def results(torch_python):
    return run_once(torch_python)


def check(uses, count, replaced=lambda use: False):
    """There are hints unless the order is unknown code's, or the framework has put another sampler in its place."""
    assert len(uses) == count
    for name, use in uses.items():
        assert use["bare"]["seen"], name
        assert use["wrapped"] == use["bare"], name
        if use.get("sampler") != "own order" and not replaced(use):
            assert use["hints"] >= 15, name


def replaced_by_accelerate(use):
    return use["use_seedable_sampler"] and use["sampler"] in ("random", "own generator", "batches")


def rebuilt_by_lightning(use):
    return use["sampler"] in ("batches", "distributed batches")


def test_accelerate_seeds_shards_splits_and_skips(results):
    check(results["accelerate"], 144, replaced_by_accelerate)


def test_accelerates_own_sampler_can_be_wrapped_after_prepare(results):
    check(results["wrapped after prepare"], 1)


def test_accelerate_gives_two_ranks_one_shuffle(results):
    first, second = (rank["accelerate"] for rank in results["ranks"])
    for uses in (first, second):
        check(uses, 18, replaced_by_accelerate)
    shuffles = [name for name, use in first.items() if use["sampler"] == "random"]
    assert len(shuffles) == 2
    for name in shuffles:
        epoch = first[name]["wrapped"]["seen"][:6] + second[name]["wrapped"]["seen"][:6]
        assert {sample for batch, _ in epoch for sample in batch} == set(range(42)), name


def test_lightning_fits_and_predicts(results):
    check(results["lightning"], 36, lambda use: use["action"] == "predict" and rebuilt_by_lightning(use))


def test_lightning_injects_its_distributed_sampler(results):
    def replaced(use):
        ordinary = use["sampler"] in ("sequential", "random", "own generator")
        return rebuilt_by_lightning(use) or (ordinary and use["action"] == "fit")

    for rank in results["ranks"]:
        check(rank["lightning"], 36, replaced)


def test_stateful_dataloader_saves_the_same_checkpoint_and_resumes_alike(results):
    check(results["resume"], 18)


def test_a_loader_can_be_pickled_and_copied(results):
    check(results["duplicates"], 13)
