"""Which copies' sources are looked up ahead of the job, once its checks at open have been slow."""

import asyncio
import os
import time

import pytest

from stager.store.index import State
from stager.transfer.copier import Caps, Copier

ALL = range(1200)


@pytest.fixture
def forgetful(node):
    node = node(count=len(ALL), size=10, budget=2**25)
    node.announce(ALL)
    node.settle()
    assert looked_up(node) == set()
    node.index.head.slow_checks = 100
    return node


def looked_up(node, after=(), seconds=0.01):
    for number in after:
        os.close(node.index.open(number, os.O_RDONLY))
    node.now += seconds
    node.window.update(node.now)
    numbers = {task.number for task in node.window.look_ahead.take(len(ALL), node.now)}
    assert node.window.look_ahead.others_among([(number, State.READY) for number in numbers]) == []
    return numbers


def test_a_job_that_rests_has_its_next_files_looked_up_once(forgetful):
    assert looked_up(forgetful) == set(range(64))
    assert looked_up(forgetful) == set()


def test_a_fast_job_has_more_looked_up_and_the_nearest_again(forgetful):
    looked_up(forgetful)
    assert looked_up(forgetful, after=range(200)) == set(range(200, 400))
    assert looked_up(forgetful) == set(range(200, 250))
    assert looked_up(forgetful, seconds=2) == set()


def test_a_worker_that_falls_behind_is_followed(forgetful):
    looked_up(forgetful, after=range(0, 1000, 2))
    looked_up(forgetful, seconds=2)
    found = looked_up(forgetful, after=range(1, 100, 2))
    assert set(range(101, 200, 2)) <= found
    assert not found & set(range(300, 999))


def test_a_mount_that_is_asked_at_each_open_is_left_alone(forgetful):
    forgetful.index.entries[1].file_system = 0
    assert looked_up(forgetful) == set(range(64)) - {1}


def test_the_copier_settles_while_it_looks_ahead(node):
    node = node(count=len(ALL), size=10, budget=2**25)
    node.announce(ALL)
    node.index.head.slow_checks = 100
    node.index.agent.hurry_until = 2**40

    async def read_until_settled():
        copying = asyncio.create_task(Copier(node.index, Caps(10**6, 0)).run(until_settled=True))
        while not copying.done():
            node.index.head.hits += 1
            await asyncio.sleep(0.001)
        await copying

    asyncio.run(asyncio.wait_for(read_until_settled(), 20))
    assert node.local == set(ALL)


def test_a_copy_is_not_evicted_while_its_look_up_waits(node):
    node = node()
    node.now = time.monotonic()  # the clock by which a refused eviction is tried again
    node.announce(range(400))
    node.read(range(200))
    node.index.head.slow_checks = 100
    waiting = {task.number for task in node.window.look_ahead.take(8, node.now)}
    assert len(waiting) == 8
    assert node.read(range(200, 300)) == 100
    assert waiting <= node.local  # or the look-up would copy it again, into space that is never given back
    node.window.look_ahead.others_among([(number, State.READY) for number in waiting])
    assert node.read(range(300, 400)) == 100


def test_files_that_are_never_opened_do_not_pile_up(node, monkeypatch):
    monkeypatch.setattr("stager.transfer.readers._MOST_BEHIND", 100)
    node = node(count=len(ALL), size=10, budget=2**25)
    node.announce(ALL)
    assert node.read(ALL[::50], batch=1) == 24
    node.settle()
    assert node.window._capacity.held_files <= 100 + 50


def test_an_open_in_the_middle_of_a_tick_is_not_taken_for_a_later_use(node):
    node = node(count=100, size=10)
    node.announce([*range(100), *range(100)])
    node.settle()
    readers, entries = node.window._readers, node.index.entries

    class OpenedMeanwhile:
        def __getitem__(self, number):
            entries[0].opens |= number == 50
            return entries[number]

    readers._entries = OpenedMeanwhile()
    node.settle()
    (reader,) = readers.all.values()
    assert not reader.behind
    assert list(reader.ahead) == [*range(1, 100), *range(100)]
