"""Several announcers share one window."""

from tests.transfer.node import shuffled


def test_ranks_take_turns(node):
    node = node(budget=2**24)
    for rank in range(4):
        node.announce(range(rank * 100, rank * 100 + 100))
    node.settle()
    assert sorted(node.copied[:40]) == [rank * 100 + n for rank in range(4) for n in range(10)]


def test_a_late_rank_gets_its_share_from_the_far_end_of_the_first(node):
    node = node()
    node.announce(range(200))
    node.settle()
    node.announce(range(200, 400))
    node.settle()
    assert {*range(20), *range(200, 220)} <= node.local
    assert node.read([number + half for number in range(200) for half in (0, 200)]) == 400


def test_a_slow_rank_is_served_beside_a_fast_one(node):
    node = node()
    node.announce(range(360))
    node.announce(range(360, 400))
    assert node.read([number for n in range(40) for number in (*range(9 * n, 9 * n + 9), 360 + n)]) == 400


def test_ranks_that_read_the_same_files_in_different_orders(node):
    node = node()
    orders = [shuffled(range(400), rank) for rank in range(2)]
    for order in orders:
        node.announce(order)
    assert node.read([number for pair in zip(*orders, strict=True) for number in pair]) == 800


def test_an_abandoned_epoch_gives_up_its_room_but_not_what_it_had_yielded(node):
    node = node()
    announcer = node.announce(range(200))
    node.settle()
    announcer.close(withdrawn=195)
    node.announce(range(200, 400))
    node.settle()
    assert {*range(5), *range(200, 245)} <= node.local


def test_a_dead_rank_loses_its_share_and_a_paused_one_gets_it_back(node):
    node = node(count=800)
    node.announce(range(200))
    node.announce(range(200, 800))
    assert node.read(range(200, 600)) == 400
    node.settle()
    assert set(range(600, 645)) <= node.local
    assert node.read(range(200)) >= 190
