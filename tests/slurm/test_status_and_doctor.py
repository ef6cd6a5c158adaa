import json
import re
import shutil

import pytest

from stager.cli.doctor.cluster import check_settings
from tests.support import CHECKOUT
from tests.support.hanging import hung
from tests.support.waiting import wait_until


def status(cluster, job):
    return json.loads(cluster.user(cluster.stager, "status", "--json", job.id).stdout)


def test_status_shows_each_node_during_and_after_the_job(cluster, data):
    data.paths[0].chmod(0)
    job = cluster.submit(f"srun cat {data.paths[1]} >/dev/null\npause running", "-N2", *data.staged)
    job.reach("running")
    for finished in (False, True):
        nodes = status(cluster, job)["nodes"]
        assert list(nodes) == ["n1", "n2"]
        for node in nodes.values():
            assert (node["staged_files"], node["hits"], node["failed_files"], node["finished"]) == (19, 1, 1, finished)
        job.resume("running")
        job.wait()
        wait_until(lambda: not cluster.leftovers())
    text = cluster.user(cluster.stager, "status").stdout
    assert "38 of 40" in text
    assert f"{data.paths[0]}: Permission denied" in text
    assert "on 2 nodes, served 2 of 2 opens" in job.output
    assert cluster.user(cluster.stager, "status", job.id, user="user2", check=False).returncode == 1


def test_a_board_of_the_first_version_still_opens(stager, home):
    shutil.copytree(CHECKOUT / "tests/formats/version-1.board", home / ".local/state/stager/jobs/lab.7.1.1700000000")
    text = stager("status", "7").stdout
    assert "job 7 on lab, attempt 2" in text
    assert "20 of 20" in text
    assert "/data/[bold]x\\x1b" in text


def test_status_of_an_unknown_job_says_what_is_recorded(stager):
    result = stager("status", "12", check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "job 12" in result.stderr


def test_doctor_passes_a_working_site_and_a_staged_job(cluster, data):
    output = cluster.complete(f"{cluster.stager} doctor", *data.staged)
    assert all(words in output for words in ("`cat` read the copy", "extern step", "this job    staged in"))


def test_doctor_notices_a_job_that_asked_and_is_not_staged(cluster, data):
    cluster.configure(enabled=False)
    output = cluster.complete(f"! {cluster.stager} doctor", *data.staged)
    assert "asked for, but is not active" in output


def test_doctor_notices_a_plugin_that_slurm_does_not_load(cluster):
    plugin = cluster.folder / "site/lib/stager_spank.so"
    plugin.rename(plugin.with_suffix(".away"))
    try:
        result = cluster.user(cluster.stager, "doctor", check=False)
    finally:
        plugin.with_suffix(".away").rename(plugin)
    assert result.returncode == 1
    assert "does not load it" in result.stdout


def test_doctor_serves_a_user_without_slurm(stager, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/cat").symlink_to(shutil.which("cat"))
    environment = {"PATH": tmp_path / "bin", "SLURM_TMPDIR": "/no/such/disk", "LOCAL_SCRATCH": tmp_path}
    text = stager("doctor", env=environment).stdout
    assert "refused: /no/such/disk" in text
    assert f"a file was staged in {tmp_path}" in text

    (tmp_path / "bin/cat").unlink()
    (tmp_path / "bin/cat").write_text(f'#!/bin/sh\nLD_PRELOAD= exec {shutil.which("cat")} "$@"\n')
    (tmp_path / "bin/cat").chmod(0o755)
    result = stager("doctor", env=environment, check=False)
    assert result.returncode == 1
    assert "did not read the copy" in result.stdout


def test_status_gives_the_state_and_its_cause(cluster):
    cluster.complete("true", "--stage-manifest=/no/manifest", "--stage-wait=all")
    cluster.assert_clean()
    assert "n1: degraded: /no/manifest" in cluster.user(cluster.stager, "status").stdout


@pytest.mark.parametrize(
    ("version", "settings", "said", "unsaid"),
    [
        ("23.11", {"JobContainerType": "job_container/tmpfs"}, "keep scratch outside", "contain_spank"),
        ("24.05", {"JobContainerType": "job_container/tmpfs"}, "set SlurmdParameters=contain_spank", "RunInJob"),
        ("25.11", {"NamespaceType": "namespace/linux"}, "set SlurmdParameters=contain_spank", "RunInJob"),
        ("25.11", {"NamespaceType": "namespace/linux", "SlurmdParameters": "contain_spank"}, "shares", "outside"),
        ("25.11", {"NamespaceType": "(null)", "PrologFlags": "Alloc,Contain,RunInJob"}, "first step", "/tmp"),
        ("24.11", {"CgroupMountpoint": "/cgroup"}, "CgroupMountpoint=", "ProctrackType"),
        ("22.05", {"ProctrackType": "proctrack/linuxproc"}, "proctrack/cgroup", "CgroupMountpoint"),
    ],
)
def test_doctors_advice_fits_the_release(version, settings, said, unsaid):
    usual = {"PrologFlags": "Alloc,Contain", "ProctrackType": "proctrack/cgroup"}
    text = "\n".join(finding.text for finding in check_settings(usual | settings, version))
    assert said in text
    assert unsaid not in text


def test_doctor_measures_the_check_on_each_mount_and_outlasts_one_that_hangs(stager, slowfs, tmp_path):
    (tmp_path / "source").mkdir()
    slow, listed, stuck = (slowfs(tmp_path / "source", preset=None, meta_us=20_000) for _ in range(3))
    (tmp_path / "config.yaml").write_text(f"coherent_mounts: [{listed.path}]")
    with hung(stuck):
        text = stager("doctor", "--dest", tmp_path, env={"STAGER_CONFIG": tmp_path / "config.yaml"}).stdout
    assert float(re.search(rf"{slow.path} \S+ does not count as coherent.* ([\d.]+) ms", text)[1]) >= 20
    assert re.search(rf"{listed.path} \S+ counts as coherent", text)
    assert re.search(rf"{stuck.path} \S+ did not answer", text)
