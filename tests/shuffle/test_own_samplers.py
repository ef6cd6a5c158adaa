"""StagedSampler around samplers as users write them, in plain Python."""

import itertools
import random

import pytest

from stager import torch as staged

SIZE = 2000


def shuffled():
    return random.sample(range(SIZE), SIZE)


def loop():
    for sample in shuffled():
        yield int(sample)


def by_position():
    order = shuffled()
    for place in range(SIZE):
        yield order[place]


def through_a_second_list():
    chosen = shuffled()
    return (chosen[place] for place in shuffled())


def batches():
    order = shuffled()
    for start in range(0, SIZE, 8):
        yield order[start : start + 8]


def endless():
    while True:
        yield from shuffled()


def one_rank():
    for place, sample in enumerate(shuffled()):
        if place % 3 == 1:
            yield sample


class Resumed:
    def __init__(self):
        self.order, self.place = shuffled(), 500

    def __iter__(self):
        return self

    def __next__(self):
        self.place += 1
        if self.place >= SIZE:
            raise StopIteration
        return self.order[self.place]


KINDS = {
    "loop": loop,
    "by position": by_position,
    "through a second list": through_a_second_list,
    "batches": batches,
    "endless": endless,
    "one rank": one_rank,
    "one rank of an endless one": lambda: itertools.islice(endless(), 2, None, 4),
    "mapped": lambda: map(int, shuffled()),
    "chained": lambda: itertools.chain(shuffled(), shuffled()),
    "a class": Resumed,
}


@pytest.fixture
def announced(monkeypatch):
    """What stands announced, and in `ever` how much was."""

    class Announced(list):
        ever = 0

        def announce(self, paths):
            paths = list(paths)
            self.extend(paths)
            self.ever += len(paths)

        def close(self, withdrawn):
            del self[len(self) - withdrawn :]

        def retry(self):
            pass

    record = Announced()
    monkeypatch.setattr(staged, "job_index", object)
    monkeypatch.setattr(staged, "Announcer", lambda index: record)
    return record


def run(make):
    random.seed(0)
    return [(item, random.random()) for item in itertools.islice(make(), 2 * SIZE)]


@pytest.mark.parametrize("kind", KINDS)
def test_the_order_is_foreseen_and_no_draw_moves(kind, announced):
    bare = run(KINDS[kind])
    assert run(lambda: staged.StagedSampler(KINDS[kind](), range(SIZE))) == bare
    order = staged.samples_in([item for item, _ in bare])
    rest = iter(order)
    assert all(sample in rest for sample in announced)
    assert len(announced) > 0.95 * len(order)


def test_guesses_that_keep_going_wrong_are_given_up(announced, capsys):
    class Runs:
        def __iter__(self):
            order = shuffled()
            for _ in range(SIZE):
                start = random.randrange(SIZE - 10)
                yield from (order[start + step] for step in range(10))

    assert len(list(staged.StagedSampler(Runs(), range(SIZE)))) == 10 * SIZE
    assert 0 < announced.ever < 40 * SIZE
    assert "the order of Runs cannot be seen ahead" in capsys.readouterr().err
