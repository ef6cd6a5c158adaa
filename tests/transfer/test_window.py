"""Copying ahead through a window. 400 files of 16 KiB, of which about 115 fit."""

from pathlib import Path

import pytest

from tests.transfer.node import shuffled

ALL = range(400)


def test_copies_in_the_announced_order_and_frees_nothing_if_all_fits(node):
    node = node(budget=2**24)
    node.announce(order := shuffled(ALL, 1))
    assert node.read(order) == 400
    assert node.copied == order
    assert node.index.agent.evicted_files == 0


@pytest.mark.parametrize("options", [{}, {"sizes_known": False}, {"budget": 2**24, "inodes": 120}])
def test_every_read_hits_though_a_quarter_fits(node, options):
    node = node(**options)
    node.announce(order := shuffled(ALL, 1))
    assert node.read(order) == 400
    assert node.index.head.copied_files == 400
    assert len(node.local) < 120


def test_a_copy_stays_until_it_is_opened(node):
    node = node()
    node.announce(ALL)
    node.settle()
    before = node.local
    node.now += 3600
    node.settle()
    assert node.local == before == set(range(len(before)))
    assert len(before) > 100


def test_a_fixed_part_stays_across_epochs(node):
    node = node()
    kept = set(ALL)
    for epoch in range(4):
        node.copied.clear()
        node.announce(order := shuffled(ALL, epoch))
        assert node.read(order) == 400
        kept &= node.local - set(node.copied if epoch else ())
    assert len(kept) > 40


def test_a_file_that_comes_again_is_served_each_time(node):
    node = node()
    order = [number for seed in range(3) for number in shuffled(range(200), seed) for _ in range(1 + number % 2)]
    node.announce(order)
    assert node.read(order) == len(order)


def test_workers_may_open_files_out_of_order(node):
    node = node()
    node.announce(ALL)
    interleaved = [start + worker * 8 + n for start in range(0, 384, 32) for n in range(8) for worker in range(4)]
    assert node.read(interleaved) == len(interleaved)


def test_files_that_are_never_opened_do_not_clog_the_window(node):
    node = node(count=800)
    node.announce(range(800))
    read = [number for number in range(800) if number % 4]
    assert node.read(read) > 0.95 * len(read)


def test_catches_up_with_a_job_that_jumps(node):
    node = node()
    node.announce(ALL)
    assert node.read(range(200, 400)) > 170


def test_a_stray_open_far_ahead_is_no_jump(node):
    node = node()
    node.announce(ALL)
    assert node.read([350]) == 0
    assert node.read(range(350)) == 350


def test_a_file_larger_than_the_room_is_passed_over(node):
    node = node(size=[16384] * 150 + [2**22] + [16384] * 150)
    node.announce(range(301))
    assert node.read(range(301)) == 300


def test_a_file_larger_than_the_window_is_served(node):
    node = node(size=[16384] * 150 + [1500_000] + [16384] * 150)
    node.announce(range(301))
    assert node.read(range(301), batch=1) == 301


def test_pinned_copies_stay_and_the_rest_of_the_room_slides(node):
    node = node()
    node.announce(ALL)
    node.settle()
    pinned = [node.index.pin(number) for number in range(80)]
    assert node.read(range(80, 400), batch=4) == 320
    for number, copy in enumerate(pinned):
        with open(copy, "rb") as file, open(node.paths[number], "rb") as source:
            assert file.read() == source.read()


def test_announcements_wait_for_the_plan(node):
    node = node(planned=False)
    node.announce(order := shuffled(ALL, 1))
    node.plan()
    assert node.read(order) == 400


def test_more_is_announced_than_the_queue_holds(node):
    node = node(count=300, budget=400_000, size=4096)
    node.announce(order := shuffled(range(300), 1) + shuffled(range(300), 2))
    assert node.read(order) == 600


@pytest.mark.parametrize("options", [{}, {"budget": 2**24, "inodes": 120}])
def test_emptied_folders_give_their_room_back(node, tmp_path, options):
    files = [tmp_path / "samples" / str(number) / "views" / "front.jpg" for number in ALL]
    for file in files:
        file.parent.mkdir(parents=True)
        file.write_bytes(bytes(16384))
    node = node(files=files, **options)
    for epoch in range(2):
        node.announce(order := shuffled(ALL, epoch))
        assert node.read(order) == 400
    (tier,) = node.index.tiers
    on_disk = [path.lstat() for path in Path(node.job.folder).rglob("*")]
    assert sum(status.st_blocks for status in on_disk) * 512 <= tier.byte_limit
    assert len(list(Path(node.job.folder, "files").rglob("*"))) <= tier.inodes


def test_the_nearest_files_get_space_that_later_ones_took_first(node):
    node = node()
    node.announce(ALL)
    node.window.update(node.now)
    node.perform(node.window.take(160, node.now)[::-1])
    assert not node.local & set(range(40))
    assert node.read(range(30)) == 30
