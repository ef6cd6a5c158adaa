"""Four nodes, one reader."""

import pytest

from stager.slurm.broadcast import MAX_CALLS, group_shards
from stager.sources.packs import packing
from tests.slurm.cluster import warnings
from tests.slurm.conftest import Data
from tests.support.data import Dataset

FILES, SIZE = 72, 100_000


@pytest.fixture
def four_nodes(cluster, cluster_slowfs, public_folder):
    cluster.use_nodes(4)
    return cluster, cluster_slowfs(public_folder(), preset=None)


@pytest.fixture
def packed(four_nodes, dataset, manifest, data, monkeypatch):
    """A pack of 18 shards on the counting mount."""
    mount = four_nodes[1]
    files = dataset(FILES, SIZE, root=mount.source / "data")
    shared = Dataset(mount.path / "data", files.names)
    monkeypatch.setattr(packing, "SHARD_BYTES", SIZE // 4)
    assert packing.make_pack(str(manifest(shared)), f"{shared.root}/pack", lambda *_: None).shards == 18
    return Data(files.paths, shared.write_list(data.listing), shared.root / "pack")


def run(four_nodes, packed, *directives):
    cluster, mount = four_nodes
    before = mount.counters()["read_bytes"]
    output = cluster.complete(f"srun {packed.read}", "-N4", *packed.staged, *directives)
    assert all(packed.report(node) in output for node in cluster.nodes), output
    cluster.assert_clean()
    return output, (mount.counters()["read_bytes"] - before) / (FILES * SIZE)


@pytest.mark.parametrize("asked_by", ["option", "site"])
def test_the_source_is_read_once(four_nodes, packed, asked_by):
    four_nodes[0].configure(broadcast=asked_by == "site")
    output, times_read = run(four_nodes, packed, *["--stage-broadcast=yes"] * (asked_by == "option"))
    assert not warnings(output)
    print(f"the source served {times_read:.3f} times the data")
    assert 1 <= times_read <= 1.2
    assert f"{4 * FILES} from the pack" in output


def test_without_it_each_node_reads(four_nodes, packed):
    four_nodes[0].configure(broadcast=True)
    assert run(four_nodes, packed, "--stage-broadcast=no")[1] > 2


def test_the_result_is_right_when_sbcast_is_not(four_nodes, packed):
    """The jobs run side by side, as two of them must sit out the deadline."""
    stand_ins = {
        "no luck": "echo no luck >&2; exit 1",
        "nothing arrived": "exit 0",
        "damaged": 'truncate -r "$3" "$4"',  # zeros, and to one node only
    }
    cluster, jobs = four_nodes[0], {}
    program = cluster.new_folder() / "sbcast"
    program.write_text(f'#!/bin/sh\n. "{program}.${{2#--jobid=}}"\n')
    program.chmod(0o755)
    for node in cluster.nodes:  # each has a mount namespace of its own
        cluster.on_node(node, "mount", "--bind", program, "/usr/bin/sbcast")
    try:
        for cause, stand_in in stand_ins.items():
            jobs[cause] = job = cluster.submit(
                f"srun {packed.read}", "-N4", "--hold", *packed.staged, "--stage-broadcast=yes"
            )
            (script := program.with_suffix(f".{job.id}")).write_text(stand_in)
            script.chmod(0o644)
            cluster.root("scontrol", "release", job.id)
        assert [job.wait() for job in jobs.values()] == ["COMPLETED"] * 3
    finally:
        for node in cluster.nodes:
            cluster.on_node(node, "umount", "/usr/bin/sbcast")
    cluster.assert_clean()
    for cause, job in jobs.items():
        assert all(packed.report(node) in job.output for node in cluster.nodes), job.output
        assert any(cause in warning for warning in warnings(job.output)), job.output
        assert len(warnings(job.output)) == 1 + (cause == "damaged"), job.output


def test_the_sites_cache_serves_the_next_job(four_nodes, packed, public_folder):
    cluster, cache = four_nodes[0], public_folder()
    cache.chmod(0o1777)
    cluster.configure(cache=str(cache))
    outputs = [cluster.complete(packed.read, "-wn1", *packed.staged) for _ in range(2)]
    assert f"{FILES} from the pack" in outputs[0]
    assert f"{FILES} from the cache" in outputs[1]


@pytest.mark.parametrize("shards", [0, 1, 16, 17, 1000])
def test_sixteen_calls_carry_every_shard(shards):
    parts = group_shards(shards)
    assert len(parts) <= MAX_CALLS
    assert [shard for part in parts for shard in part] == list(range(shards))
