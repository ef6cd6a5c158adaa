"""The Slurm plugin under ASan and UBSan, in sbatch, srun, the prolog, each kind of step and the epilog."""

import os

import pytest

from tests.slurm import cluster as clusters
from tests.support.commands import run
from tests.support.needs import need

OPTIONS = """
const char *__asan_default_options(void) {{ return "log_path={log}:detect_leaks=0:verify_asan_link_order=0"; }}
const char *__ubsan_default_options(void) {{ return "log_path={log}"; }}
"""
# Slurm gives a prolog none of our variables, so the cluster's own /etc names the runtime.
PRELOAD = (
    'cp -a /etc "$0/etc-$1" && echo "$0/options.so $2" >"$0/etc-$1/ld.so.preload" && mount --bind "$0/etc-$1" /etc'
)


@pytest.fixture
def cluster(request, public_folder):
    need(clusters.available(), clusters.REQUIREMENTS)
    runtime = run("gcc", "-print-file-name=libasan.so").stdout.strip()
    need(os.path.isabs(runtime), "gcc with libasan.so")
    with clusters.started(public_folder(), request.getfixturevalue("installed"), nodes=1) as started:
        folder = started.folder
        started.reports = started.new_folder()
        options = OPTIONS.format(log=started.reports / "report")
        run("gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", folder / "options.so", input=options, umask=0o022)
        flags = {"CC": "gcc", "CFLAGS": "-g -fsanitize=address,undefined"}
        run(started.stager, "slurm", "install", "--prefix", folder / "site", env=flags)
        started.on_node("n1", "sh", "-c", PRELOAD, folder, "n1", runtime)
        started.root("sh", "-c", PRELOAD, folder, "login", runtime)
        yield started


def test_a_staged_job_that_submits_another(cluster, dataset, manifest):
    folder = cluster.new_folder()
    data = dataset(3, root=folder / "data")
    plan = manifest(data, folder / "plan")
    run("chmod", "-R", "a+rX", folder)
    body = f"srun --ntasks=2 --overcommit cksum {data[0]}; sbatch --output=/dev/null --wrap=true"
    job = cluster.submit(body, f"--stage-manifest={plan}", "--stage-wait=all")
    cluster.root("umount", "--lazy", "/etc")  # pgrep hangs under the runtime
    state = job.wait()
    cluster.assert_clean()
    assert not [report.read_text() for report in cluster.reports.iterdir()]
    assert state == "COMPLETED" and "served 2 of 2 opens" in job.output, job.output
