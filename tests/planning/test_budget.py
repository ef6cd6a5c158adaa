from stager.planning.plan import make_plan
from stager.planning.policy import load_policy
from tests.profiles.logs import planned, profile_of

MB = 10**6


def plan(sizes, reads, **limits):
    paths = [f"/far/{name}" for name in "abcdef"[: len(sizes)]]
    profile = profile_of(paths, size=sizes, bytes_read=sizes, reads=reads, first_read=range(len(sizes)))
    return make_plan(profile, load_policy("all"), **limits)


def test_the_best_per_byte_are_kept_and_copied_in_first_read_order():
    result = plan([MB] * 4, reads=[50, 1, 100, 10], budget=int(2.5 * MB), overflow=True)
    assert planned(result) == ["/far/a", "/far/c"]
    assert [entry.path for entry in result.overflow()] == [b"/far/d", b"/far/b"]


def test_a_file_that_does_not_fit_does_not_block_the_rest():
    assert planned(plan([100 * MB, MB], reads=[10**6, 1], budget=2 * MB)) == ["/far/b"]


def test_a_tiny_file_takes_a_whole_block():
    assert len(plan([1] * 6, reads=1, budget=4 * 4096).chosen) == 2  # beside their folder and the index


def test_short_of_inodes_the_best_per_file_are_kept():
    assert planned(plan([1, 100 * MB, 1], reads=[1, 100, 1], inodes=2)) == ["/far/b"]  # its folder takes one


def test_nothing_fits():
    result = plan([MB], reads=1, budget=0)
    assert planned(result) == []
    assert "raise the budget" in result.advice
