"""Outputs of a job with two nodes."""

import os
import signal
import time
from types import SimpleNamespace

import pytest

from stager.transfer.outputs.copying import Superseded
from stager.transfer.outputs.mirror import Mirror
from stager.transfer.outputs.snapshot import Item
from tests.support.jobs import STAGER, children
from tests.transfer.outputs.conftest import texts


def test_bytes_go_to_the_writers_disk_and_every_node_sees_them(nodes, final):
    on_disk = f"env -i grep -rlx one {nodes.disks[0]} | wc -l"
    first = f"mkdir d; exec 3>d/a; printf one >&3; {on_disk}; exec 3>&-; tell a; await b"
    second = "await a; cat d/a; stat -c ' %s %F' d/a; printf two >d/b; printf more >>d/a; tell b"
    printed, errors = nodes.complete(f"{first}; ls d; cat d/b; mv d e", second)
    assert printed == "1\na\nb\ntwoone 3 regular file\n" and "warning" not in errors
    assert (os.listdir(final), texts(final / "e")) == (["e"], {"a": "onemore", "b": "two"})


def test_a_marker_and_a_deletion_wait_for_the_other_nodes_shard(nodes, final, tmp_path):
    (final / "old").write_text("checkpoint")
    (slow := tmp_path / "slow.yaml").write_text("bytes_per_second: 2MB")
    first = nodes.start(0, f"await shard; touch marker; rm old; {STAGER} flush; stat -c %s {final}/shard")
    second = nodes.start(1, "head -c 3000000 /dev/zero >shard; tell shard", STAGER_CONFIG=str(slow))
    while first.poll() is None:
        if (final / "marker").exists() or not (final / "old").exists():
            assert (final / "shard").stat().st_size == 3000000
        time.sleep(0.002)
    assert (first.communicate()[0], first.returncode) == ("3000000\n", 0)
    second.communicate()
    assert sorted(os.listdir(final)) == ["marker", "shard"]


def test_a_file_that_is_open_on_another_node_is_refused_with_the_cause_and_holds_nothing_up(nodes, final):
    first = "exec 3>shared; printf mine >&3; tell open; await tried"
    second = f"await open; ! cat shared; ! sh -c ': >shared'; printf x >other; {STAGER} flush; ls {final}; tell tried"
    printed, errors = nodes.complete(first, second)
    assert printed == "other\n" and errors.count("shared: another node still has this file open for writing") == 2
    assert texts(final) == {"shared": "mine", "other": "x"}


def test_both_nodes_append_to_one_log_and_may_write_the_same_file(nodes, final):
    both = "exec 3>>train.log; echo {0} >&3; tell {0}; await {1}; printf same >config.json; echo {0} >&3"
    nodes.complete(both.format(0, 1), both.format(1, 0))
    assert sorted(texts(final)["train.log"].split()) == ["0", "0", "1", "1"] and texts(final)["config.json"] == "same"


def test_a_file_can_be_moved_out(nodes, final, tmp_path):
    nodes.complete("mkdir d; printf x >d/f; tell written", f"await written; mv d {tmp_path}/moved")
    assert not (tmp_path / "moved/f").is_symlink() and (texts(tmp_path / "moved"), texts(final)) == ({"f": "x"}, {})


def test_what_a_dead_node_holds_is_named_and_nothing_passes_it(nodes, final, wait_until):
    (final / "old").write_text("checkpoint")
    jobs = [
        nodes.start(0, "tell 0; await shard; printf m >marker; rm old"),
        nodes.start(1, "tell 1; await go; printf s >shard; tell shard"),
    ]
    for node, job in enumerate(jobs):
        wait_until((nodes.folder / str(node)).exists)
        os.kill(children(job.pid)[0], signal.SIGKILL)
    (nodes.folder / "go").touch()
    assert all("`stager flush`" in job.communicate()[1] and job.returncode == 1 for job in jobs)
    errors, status = nodes.flush(0)
    assert status == 1 and "wait for files on n1" in errors and [path.name for path in final.glob("[!.]*")] == ["old"]
    assert (nodes.flush(1)[1], nodes.flush(0)[1], nodes.leftovers()) == (0, 0, [])
    assert texts(final) == {"marker": "m", "shard": "s"}


def test_the_next_job_gets_the_same_path(nodes):
    assert len({line for _ in range(2) for line in nodes.complete("pwd -P", "pwd -P")[0].split()}) == 1


@pytest.mark.parametrize("own", ["other", "missing/scratch"])
def test_a_node_without_the_others_scratch_loses_nothing_by_outlasting_them(nodes, final, wait_until, own):
    (nodes.disks[0] / "only-here").mkdir()
    first = nodes.start(0, "printf a >a; tell 0; await 1", scratch=nodes.scratch / "only-here/scratch")
    wait_until((nodes.folder / "0").exists)
    second = nodes.start(1, "tell 1; await ended; printf b >b", scratch=nodes.scratch / own)
    first.communicate()
    (nodes.folder / "ended").touch()
    assert "other" in second.communicate()[1].partition("warning")[2]
    assert (first.returncode, second.returncode, texts(final)) == (0, 0, {"a": "a", "b": "b"})


def test_a_file_that_is_removed_while_it_is_copied_leaves_nothing_behind(nodes, final, tmp_path):
    (slow := tmp_path / "slow.yaml").write_text("bytes_per_second: 1MB")
    copying = f"until ls {final}/.stager-outputs-*/kept-* >/dev/null 2>&1; do sleep 0.02; done"
    jobs = [
        nodes.start(0, f"await written; {copying}; rm spoilt; {STAGER} flush"),
        nodes.start(1, "head -c 4000000 /dev/zero >spoilt; tell written", STAGER_CONFIG=str(slow)),
    ]
    assert "warning" not in "".join(job.communicate()[1] for job in jobs) and os.listdir(final) == []


def test_a_name_that_goes_to_a_stub_after_the_snapshot_is_not_published(tmp_path):
    (name := tmp_path / "files/f").parent.mkdir()
    name.write_text("written straight into the tree")
    item = Item.of(name.lstat(), str(name))
    (tmp_path / "stub").symlink_to("on-a-node")
    os.rename(tmp_path / "stub", name)
    tree = SimpleNamespace(journal=None, files=str(name.parent), is_stub=lambda item: True)
    work = SimpleNamespace(items={"f": item}, paths={"f": tmp_path / "draft"}, hard_links=lambda name: [name])
    with pytest.raises(Superseded):
        Mirror(tree, None, late=False)._draft(work, "f")
    assert not os.path.lexists(tmp_path / "draft")
