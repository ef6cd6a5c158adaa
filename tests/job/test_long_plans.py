"""A long list or manifest is copied from its start while the rest is still being planned."""

import asyncio
import json
import os
import signal

import pytest

from stager.job.plans import load_plan
from stager.job.session import Job
from stager.job.streaming import FIRST_LINES, start_plan
from stager.settings.request import Request, scratch_at
from stager.store.hint_queue import HintWriter
from stager.store.index import State
from stager.store.manifest import Entry
from stager.store.table import publish_plan, publish_start
from stager.transfer.copier import Caps, Copier
from stager.transfer.window import Window
from tests.support.hanging import hung
from tests.support.jobs import checksum, warnings_in


def write_long(path, first, last, heading=""):
    """The `first` files fill far more lines than are planned ahead."""
    lines = [*map(str, first)] * (5 * FIRST_LINES // len(first)) + [*map(str, last)]
    path.write_text(heading + "\n".join(lines))
    return path


@pytest.fixture
def staged(stager, dest, tmp_path):
    def start(*options, reading):
        options += ("--dest", dest, "--wait", "all", "--stats", tmp_path / "stats")
        done = stager("run", *options, "--", "md5sum", *reading)
        return json.loads((tmp_path / "stats").read_text()), warnings_in(done.stderr)

    return start


@pytest.mark.parametrize("agent_dies", [False, True])
def test_the_first_files_are_served_while_the_planner_waits_for_the_last(
    dataset, slowfs, live_job, dest, tmp_path, wait_until, agent_dies
):
    first, middle, last = dataset(20), dataset(5), dataset(1)
    last[0].rename(last.root / "labels")  # a rare kind of name, which the planner looks up as it may be a folder
    mount = slowfs(last, None)
    listing = write_long(tmp_path / "list", first, [*middle, mount.path / "labels"])
    with hung(mount):
        job = live_job([*first, *middle], "--profile", listing, "--dest", dest)
        head = job.job.index.head
        wait_until(lambda: head.ready_files == 20)
        assert job.read() == checksum([*first, *middle])
        assert (head.hits, head.is_complete, job.settled()) == (20, False, False)
        if agent_dies:
            os.kill(job.agent(), signal.SIGKILL)
    wait_until(job.settled)
    assert job.finish() == checksum([*first, *middle])
    assert [job.stats[key] for key in ("planned_files", "staged_files", "hits", "misses")] == [26, 26, 45, 5]
    assert len(job.warnings) == agent_dies


def test_a_long_manifest_is_staged_whole(dataset, staged, tmp_path):
    first, last = dataset(20), dataset(5)
    manifest = write_long(tmp_path / "manifest", first, last, "stager-manifest 1\n")
    stats, warnings = staged("--manifest", manifest, reading=[*first, *last])
    assert (stats["planned_files"], stats["hits"], warnings) == (25, 25, [])


def test_space_for_lines_that_repeat_goes_back_to_the_budget(dataset, staged, tmp_path):
    data = dataset(20)
    long, _ = staged("--profile", write_long(tmp_path / "long", data, []), reading=data)
    assert long["hits"] == 20 and long["tiers"][0]["bytes"] < 16 * 2**20


def test_the_policy_holds_for_the_first_files_and_the_last(dataset, staged, tmp_path):
    first, last = dataset(size=[100, 3 << 20, 100, 100]), dataset(size=[100, 3 << 20, 100, 100])
    (policy := tmp_path / "policy.yaml").write_text("include: {size: {below: 1MB}}\nexclude: {path: class0}")
    listing = write_long(tmp_path / "list", first, last)
    stats, warnings = staged("--profile", listing, "--policy", policy, reading=[*first, *last])
    assert (stats["staged_files"], stats["staged_bytes"], warnings) == (4, 400, [])


def test_a_small_budget_is_kept(dataset, staged, tmp_path):
    data = dataset(40, size=100_000)
    stats, _ = staged("--profile", write_long(tmp_path / "list", data, []), "--budget", "2MB", reading=data)
    assert 10 <= stats["hits"] < 20 and stats["tiers"][0]["bytes"] <= 2e6


def test_a_bad_line_near_the_end_is_named(dataset, staged, tmp_path):
    data = dataset(20)
    manifest = write_long(tmp_path / "manifest", data, [r"/a\q"], "stager-manifest 1\n")
    _, (warning,) = staged("--manifest", manifest, reading=data)
    assert f"{manifest}, line {5 * FIRST_LINES // 20 * 20 + 2}: a backslash" in warning


def test_a_table_without_spare_space_keeps_what_it_has(dest):
    index = Job.attach(Request(scratch=scratch_at(str(dest))), "key").index
    entries = [Entry(b"/data/%d" % number, None) for number in range(10)]
    publish_start(index, entries[:2], (), spare=(3, 1000))
    assert not publish_plan(index, entries)
    assert [index.find(entry.path) for entry in entries] == [0, 1, 2, 3, 4, *[None] * 5]
    assert index.head.is_complete and index.agent.planned_files == 5


def test_hints_wait_for_the_whole_plan(dest):
    index = Job.attach(Request(scratch=scratch_at(str(dest))), "key").index
    entries = [Entry(b"/data/%d" % number, 1) for number in range(4)]
    publish_start(index, entries[:2], (), spare=(2, 1000))
    window = Window(index)
    HintWriter(index).announce(entry.path for entry in reversed(entries))
    window.update(0)
    publish_plan(index, entries)
    window.update(1)
    assert [task.number for task in window.take(9, 1)] == [3, 2, 1, 0]


@pytest.mark.parametrize("line", ["# a comment", "/no/such/file"])
def test_a_list_is_not_judged_by_its_first_lines(dataset, staged, tmp_path, line):
    data = dataset(20)
    stats, _ = staged("--profile", write_long(tmp_path / "list", [line], data), reading=data)
    assert stats["hits"] == 20


def test_other_nodes_do_not_wait_for_a_plan_that_fails_at_its_start(dataset, dest, tmp_path, wait_until):
    listing, shared = write_long(tmp_path / "list", dataset(2), []), tmp_path / "shared" / "plan"
    request = Request(profiles=(str(listing),), policy="typo", shared_plan=str(shared), scratch=scratch_at(str(dest)))
    job = Job.attach(request, "key")
    job.ensure_agent()
    try:
        wait_until(lambda: job.index.agent.cause)
        assert shared.exists()
    finally:
        job.detach()


@pytest.mark.parametrize("remapped", [False, True])
def test_later_files_may_lie_in_a_folder_with_a_far_longer_name(dest, tmp_path, remapped):
    deep = "/" + "d" * 200
    names = [f"- {number}" for number in range(5 * FIRST_LINES)]
    lines = ["stager-manifest 1", "root /a", *names[:FIRST_LINES], f"root {'/b' if remapped else deep}", *names]
    (manifest := tmp_path / "manifest").write_text("\n".join(lines))
    request = Request(str(manifest), remap=(("/b", deep),) * remapped, scratch=scratch_at(str(dest)))
    job = Job.attach(request, "key")
    assert start_plan(job, request)
    load_plan(job, request)
    assert (job.index.head.entry_count, job.take_messages()) == (6 * FIRST_LINES, [])


@pytest.mark.parametrize("remapped", [False, True])
def test_a_plan_with_a_late_url_is_made_in_one_piece(dest, tmp_path, remapped):
    start = ("stager-manifest 1\n" + "/a/1\n" * 5 * FIRST_LINES).ljust(2**20 - 4, "\n")  # a block ends inside "://"
    (manifest := tmp_path / "manifest").write_text(start + ("/b/1" if remapped else "s3://bucket/1"))
    request = Request(str(manifest), remap=(("/b", "s3://bucket"),) * remapped, scratch=scratch_at(str(dest)))
    assert not start_plan(Job.attach(request, "key"), request)


def test_files_that_were_refused_get_the_space_that_the_whole_plan_gives_back(dataset, dest):
    index = Job.attach(Request(scratch=scratch_at(str(dest)), budget=10**7), "key").index
    entries = [Entry(os.fsencode(path), None) for path in dataset(80, size=100_000)]
    publish_start(index, entries, (), spare=(0, 4 * 10**6))
    copier = Copier(index, Caps(10**6, 0))

    async def copy():
        copying = asyncio.create_task(copier.run(until_settled=True))
        while (states := index.tally())[State.PLANNED] or states[State.COPYING]:
            await asyncio.sleep(0.01)
        assert states[State.NO_SPACE]
        publish_plan(index, entries)
        await copying

    asyncio.run(copy())
    assert index.head.ready_files == 80


def test_stage_keeps_nothing_of_a_manifest_with_a_bad_line(dataset, stager, dest, tmp_path):
    manifest = write_long(tmp_path / "manifest", dataset(20), [r"/a\q"], "stager-manifest 1\n")
    done = stager("stage", manifest, "--dest", dest, check=False)
    assert done.stderr.startswith(f"stager: {manifest}, line ") and not list(dest.iterdir())
