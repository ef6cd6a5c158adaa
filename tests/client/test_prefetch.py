"""`stager.prefetch` as an iterator."""

import itertools
import os
import time
from pathlib import Path

import pytest

import stager
from stager.client.hints import LOOK_AHEAD
from stager.store.hint_queue import CANCEL, HintReader, queue_size
from stager.util.errors import StagerError


@pytest.fixture
def staged(node, monkeypatch):
    node = node(count=20, budget=2**26)
    monkeypatch.setenv("STAGER_JOB", node.job.folder)
    listener = HintReader(node.index)
    node.heard = lambda: listener.take(10**6)
    return node


def test_outside_a_job_nothing_is_taken_early():
    source = iter(["a", "b", "c"])
    assert next(stager.prefetch(source)) == "a"
    assert list(source) == ["b", "c"]


def test_one_path_is_refused():
    with pytest.raises(StagerError, match="one path, 'data/a'"):
        stager.prefetch("data/a")


def test_yields_the_very_items_and_knows_every_spelling(staged, monkeypatch):
    paths = staged.paths
    monkeypatch.chdir(os.path.dirname(paths[0]))
    items = [paths[3], Path(paths[2]), os.fsencode(paths[1]), os.path.basename(paths[0]), None, 7, "/no/such", "\ud800"]
    assert all(got is given for got, given in zip(stager.prefetch(items), items, strict=True))
    staged.settle()
    assert staged.copied == [3, 2, 1, 0]


def test_an_endless_iterable_is_read_a_bounded_way_ahead(staged):
    counter = itertools.count()
    paths = stager.prefetch(staged.paths[number % 20] for number in counter)
    assert list(itertools.islice(paths, 10_000)) == staged.paths * 500
    assert 10_000 + LOOK_AHEAD // 2 < next(counter) <= 10_000 + LOOK_AHEAD


def test_a_slow_iterable_is_not_drained_before_the_first_item(staged):
    source = (time.sleep(0.02) or path for path in staged.paths)
    assert next(stager.prefetch(source)) == staged.paths[0]
    assert len(list(source)) == 18


def test_an_error_comes_after_the_items_before_it(staged):
    def source():
        yield from staged.paths
        raise KeyError("late")

    got = []
    with pytest.raises(KeyError, match="late"):
        got.extend(stager.prefetch(source()))
    assert got == staged.paths


def test_leaving_early_takes_back_what_was_not_yielded(staged):
    assert len(list(itertools.islice(stager.prefetch(staged.paths), 5))) == 5
    staged.settle()
    assert staged.copied == [0, 1, 2, 3, 4]


def test_a_forked_worker_takes_nothing_back(staged):
    paths = stager.prefetch(staged.paths)
    next(paths)
    if not (child := os.fork()):
        paths.close()
        os._exit(0)
    os.waitpid(child, 0)
    assert [opens == CANCEL for _, opens, _ in staged.heard()] == [False] * 20


def test_a_full_queue_neither_blocks_nor_grows_nor_loses(staged, wait_until):
    assert len(list(stager.prefetch(staged.paths * 3000))) == 60_000
    heard = []
    wait_until(lambda: heard.extend(staged.heard()) or len(heard) == 60_000)
    assert [staged.index.find_key(key) for key, _, _ in heard] == list(range(20)) * 3000
    assert os.path.getsize(f"{staged.job.folder}/queue/ring") == queue_size(2**26) < 60_000 * 16


def test_goes_on_when_scratch_is_deleted(staged):
    paths = stager.prefetch(staged.paths * 100)
    first = next(paths)
    staged.job.detach()
    assert [first, *paths] == staged.paths * 100
