import os

import pytest

from stager.settings.config import Tier
from stager.store.scratch import choose_tiers
from stager.util.errors import StagerError
from tests.support.jobs import checksum


def test_the_sites_variable_comes_before_tmpdir(tmp_path, dest):
    environment = {"TMPDIR": str(tmp_path), "SLURM_TMPDIR": str(dest)}
    assert [tier.path for tier in choose_tiers(environment=environment)] == [str(dest)]


def test_a_local_name_on_a_network_file_system_is_passed_over(tmp_path, dest, slowfs):
    network = slowfs(tmp_path, None).path
    assert choose_tiers(environment={"SLURM_TMPDIR": str(network), "TMPDIR": str(dest)})[0].path == str(dest)
    with pytest.raises(StagerError, match="network file system"):
        choose_tiers(dest=str(network))


def test_a_tenth_of_the_free_space_stays_with_the_job_unless_a_budget_says_otherwise(small_disk):
    disk = str(small_disk("size=100m,nr_inodes=1001"))
    (tier,) = choose_tiers(dest=disk)
    assert (tier.byte_limit, tier.inode_limit) == (90 * 2**20, 900)
    assert choose_tiers(dest=disk, budget=95 * 2**20)[0].byte_limit == 95 * 2**20
    assert choose_tiers(dest=disk, budget=2**40)[0].byte_limit == 100 * 2**20


@pytest.mark.parametrize(
    "limit", [{"SLURM_MEM_PER_NODE": "64"}, {"SLURM_MEM_PER_CPU": "16", "SLURM_CPUS_ON_NODE": "4"}]
)
def test_ram_disks_share_half_of_the_jobs_memory(small_disk, limit):
    tiers = choose_tiers([Tier(str(small_disk("size=20m"))), Tier(str(small_disk("size=1g")))], environment=limit)
    assert [tier.byte_limit for tier in tiers] == [18 * 2**20, 14 * 2**20]


def test_a_node_skips_the_tiers_that_it_lacks(tmp_path):
    tiers = [Tier(f"{tmp_path}/optane/user"), Tier("$NOT_SET/x"), Tier(f"{tmp_path}/$USER")]
    assert [tier.path for tier in choose_tiers(tiers, environment={"USER": "me"})] == [f"{tmp_path}/me"]
    with pytest.raises(StagerError, match=r"optane/user: No such file.*\$NOT_SET is not set"):
        choose_tiers(tiers[:2], environment={})


def test_two_tiers_fill_in_order_and_both_serve(dataset, manifest, live_job, tmp_path):
    data = dataset(300, 16384)
    config = tmp_path / "config.yaml"
    config.write_text("scratch:\n  - {path: optane, budget: 3MB}\n  - nvme\n")
    job = live_job(data, "--manifest", manifest(data), "--wait", "all", env={"STAGER_CONFIG": str(config)})
    first, second = ({path.name for path in tmp_path.glob(f"{tier}/*/files/**/*.bin")} for tier in ("optane", "nvme"))
    assert 150 < len(first) < 184 and len(first) + len(second) == 300
    early, late = (sum(path.name in first for path in part) for part in (data[:100], data[200:]))
    assert early > late + 30  # many threads race, so the line between the tiers is not sharp

    assert job.finish() == checksum(data)
    assert [tier["hits"] for tier in job.stats["tiers"]] == [len(first), len(second)]
    assert os.listdir(tmp_path / "optane") == os.listdir(tmp_path / "nvme") == []
