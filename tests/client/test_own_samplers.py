"""StagedSampler around samplers as users write them, in plain Python."""

import copy
import itertools
import pickle
import random
from collections.abc import Sized

import pytest

from stager import torch as staged
from stager.client import hints as prefetching
from stager.client.sample_order import samples_in
from stager.torch import StagedSampler

SIZE = 2000
PATHS = range(SIZE)


def shuffled():
    return random.sample(range(SIZE), SIZE)


class Shuffled:
    def __init__(self, seed=0):
        self.seed = seed

    def __iter__(self):
        return iter(random.Random(self.seed).sample(range(SIZE), SIZE))

    def __len__(self):
        return SIZE


class Endless:
    def __iter__(self):
        while True:
            yield from shuffled()


class Drawn:
    """Has no `__iter__`, like a data set: looking ahead would run its code."""

    def __getitem__(self, place):
        return random.randrange(SIZE)


class Resumable:
    def __init__(self):
        self.place = 0

    def __iter__(self):
        return self

    def __next__(self):
        self.place += 1
        return self.place

    def state_dict(self):
        return {"place": self.place}


FORESEEN = {
    "list": shuffled,
    "tuple": lambda: tuple(shuffled()),
    "range": lambda: range(1, SIZE, 2),
    "a class": Shuffled,
    "batches": lambda: [random.sample(range(SIZE), 8) for _ in range(200)],
}


@pytest.fixture
def announced(monkeypatch):
    """What stands announced."""

    class Announced(list):
        announce = list.extend

        def close(self, withdrawn):
            del self[len(self) - withdrawn :]

        def retry(self):
            pass

    record = Announced()
    monkeypatch.setattr(staged, "job_index", object)
    for module in (staged, prefetching):
        monkeypatch.setattr(module, "HintWriter", lambda index: record)
    staged._warn_once.cache_clear()
    return record


def run(make):
    random.seed(0)
    return [(item, random.random()) for item in itertools.islice(make(), 2 * SIZE)]


@pytest.mark.parametrize("kind", FORESEEN)
def test_the_order_is_foreseen_and_no_draw_moves(kind, announced, capsys):
    bare = run(FORESEEN[kind])
    assert run(lambda: StagedSampler(FORESEEN[kind](), PATHS)) == bare
    assert announced == samples_in([item for item, _ in bare[1:]])
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("kind", [Endless, Drawn])
def test_unknown_code_is_not_run_ahead_and_gets_one_warning(kind, announced, capsys):
    for _ in range(2):
        assert run(lambda: StagedSampler(kind(), PATHS)) == run(kind)
    assert announced == []
    assert capsys.readouterr().err.count(f"the order of {kind.__name__} cannot be seen ahead") == 1


def test_leaving_the_loop_takes_back_the_rest(announced):
    iterator = iter(StagedSampler(range(SIZE), PATHS))
    assert list(itertools.islice(iterator, 4)) == [0, 1, 2, 3]
    assert len(announced) == SIZE - 1
    del iterator
    assert announced == [1, 2, 3]


def test_a_sampler_that_saves_its_position_is_never_run_ahead(announced, capsys):
    sampler = StagedSampler(Resumable(), PATHS, read_ahead=True)
    iterator = iter(sampler)
    assert [next(iterator), next(iterator), next(sampler)] == [1, 2, 3]
    assert sampler.state_dict() == iterator.state_dict() == {"place": 3}
    assert "read_ahead" not in capsys.readouterr().err


@pytest.mark.parametrize("read_ahead", [False, True])
def test_paths_that_fail_cost_only_the_hints(read_ahead, announced):
    class Broken:
        def __getitem__(self, sample):
            raise OSError

    assert list(StagedSampler(Shuffled(), Broken(), read_ahead=read_ahead)) == list(Shuffled())


def test_it_passes_for_the_sampler():
    inner = Shuffled()
    sampler = StagedSampler(inner, PATHS)
    assert isinstance(sampler, Shuffled) and isinstance(sampler, StagedSampler) and isinstance(sampler, Sized)
    sampler.seed, sampler.added = 3, True
    assert vars(sampler) == vars(inner) == {"seed": 3, "added": True}
    del sampler.added
    assert not hasattr(inner, "added")
    assert not isinstance(StagedSampler(Endless(), PATHS), Sized)


@pytest.mark.parametrize(
    "duplicate",
    [copy.copy, copy.deepcopy, lambda sampler: pickle.loads(pickle.dumps(sampler)), lambda sampler: type(sampler)(7)],
)
def test_a_duplicate_has_its_own_state_and_still_gives_hints(duplicate, announced):
    sampler = StagedSampler(Shuffled(7), PATHS)
    other = duplicate(sampler)
    sampler.seed = 8
    assert list(other) == list(Shuffled(7))
    assert announced == list(Shuffled(7))[1:]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda iterator: pickle.loads(pickle.dumps(iterator))])
def test_an_iterator_can_be_saved_midway(duplicate, announced):
    iterator = iter(StagedSampler([5, 6, 7], PATHS))
    next(iterator)
    assert list(duplicate(iterator)) == list(iterator) == [6, 7]
