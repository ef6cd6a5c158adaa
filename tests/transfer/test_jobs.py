"""Whole jobs whose data is four times their budget."""

import pytest

from benchmarks.shuffle import watched

BUDGET = 4 * 2**20


@pytest.fixture
def files(dataset):
    return dataset(size=[1000 + number * 7919 % 80_000 for number in range(400)])


def test_ranks_hit_every_time_and_the_disk_never_holds_more_than_the_budget(job, files):
    code = """
        rank = int(not (child := os.fork()))
        for epoch in range(2):
            for path in stager.prefetch(shuffled(paths[rank::2], epoch)):
                assert len(read(await_copy(path))) == 1000 + paths.index(path) * 7919 % 80_000
        assert rank or os.waitpid(child, 0)[1] == 0
    """
    with watched(job.scratch) as held:
        result = job(code, files, "--budget", BUDGET)
    assert result.hits >= 795  # a copy outside the window may go between the wait and the open
    assert BUDGET * 0.8 < max(held) <= BUDGET
    assert " at a time " in result.stderr


def test_an_endless_order_replaces_what_was_copied_before_the_job_began(job, files):
    code = """
        endless = (path for epoch in itertools.count() for path in shuffled(paths, epoch))
        for path in itertools.islice(stager.prefetch(endless), 900):
            read(await_copy(path))
    """
    assert job(code, files, "--budget", BUDGET, "--wait", "all").hits >= 895


def test_a_new_agent_takes_the_window_over(job, files):
    code = """
        for place, path in enumerate(list(stager.prefetch(shuffled(paths, 1)))):
            if place == 200:
                kill_agent()
            read(await_copy(path))
    """
    with watched(job.scratch) as held:
        result = job(code, files, "--budget", BUDGET)
    assert "the copier was killed" in result.stderr
    assert result.hits >= 395
    assert max(held) <= BUDGET


def test_resolve_gives_the_source_once_pins_fill_the_budget(job, files):
    code = """
        given = {}
        for place, path in enumerate(stager.prefetch(shuffled(paths, 1))):
            given[path] = stager.resolve(await_copy(path) if place < 60 else path)
            time.sleep(0.002)
        assert all(read(copy) == read(path) for path, copy in given.items())
        print(sum(copy != path for path, copy in given.items()))
    """
    with watched(job.scratch) as held:
        result = job(code, files, "--budget", BUDGET)
    assert 60 <= int(result.stdout) < 150
    assert max(held) <= BUDGET
