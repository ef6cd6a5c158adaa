"""What other plugins have done to clusters, and this one must not."""

import pytest

from tests.native.preload.test_any_program import compiled
from tests.slurm.cluster import warnings
from tests.support.commands import run

ANOTHER_RELEASE = """
#include <slurm/slurm_version.h>
#undef SLURM_VERSION_NUMBER
#define SLURM_VERSION_NUMBER 0x140b00
"""


def test_jobs_run_beside_a_plugin_that_was_built_for_another_slurm(cluster, data, public_folder):
    prefix = public_folder()
    (prefix / "release.h").write_text(ANOTHER_RELEASE)
    install = [cluster.stager, "slurm", "install", "--prefix", prefix]
    plugstack = cluster.folder / "plugstack.conf"
    plugstack.write_text(run(*install, env={"CFLAGS": f"-include {prefix}/release.h"}).stdout)
    try:
        output = cluster.complete(f"srun {data.read}", "--nodes=2")
    finally:
        plugstack.write_text(cluster.plugstack_line)
    assert "Incompatible Slurm plugin" in output
    assert all(data.report(node, 0) in output for node in cluster.nodes)


@pytest.mark.parametrize("change", ["rm -rf", "chmod 0", "chmod -R a-w"])
def test_the_epilog_copes_with_a_folder_that_is_gone_or_unreadable(cluster, data, change):
    output = cluster.complete(f'{change} "$STAGER_JOB" && {data.read}', "-wn1", *data.staged)
    assert data.report("n1").partition(" with ")[0] in output
    cluster.assert_clean()


def test_programs_of_any_build_run_as_tasks_and_the_summary_names_those_not_served(cluster, data, public_folder):
    folder = public_folder()
    builds = {"asan": "gcc -fsanitize=address", "musl": "musl-gcc", "alone": "gcc -static"}
    for name, build in builds.items():
        compiled(folder / name, *build.split()).chmod(0o755)
    body = "\n".join(f"srun {folder / name} {data.paths[0]}" for name in builds)
    output = cluster.complete(body, "-wn1", *data.staged)
    expected = run(folder / "alone", data.paths[0]).stdout.splitlines()
    assert [line for line in output.splitlines() if not line.startswith("stager: ")] == expected * len(builds)
    assert "served 12 of 12 opens" in output and "read the source: alone (static)" in output


def test_the_copier_takes_no_step_and_no_processor_from_the_job(cluster, data):
    cluster.configure(opens_per_second=1)
    everything = 'srun --immediate=5 --exclusive --ntasks="$((2 * SLURM_CPUS_ON_NODE))"'
    body = f"{everything} printenv SLURM_STEP_ID >steps; pause ran"
    job = cluster.submit(body, "--nodes=2", "--exclusive", f"--stage-manifest={data.manifest}")
    job.reach("ran")
    assert all(cluster.agents(node) for node in cluster.nodes)
    assert sum(path.suffix == ".bin" for path in cluster.files_on("n1")) < len(data.paths)
    job.resume("ran")
    assert job.wait() == "COMPLETED"
    assert set((job.folder / "steps").read_text().split()) == {"0"}


def test_the_users_variables_reach_nothing_that_the_plugin_starts(cluster, data):
    elsewhere = cluster.new_folder()
    (elsewhere / "site.yaml").write_text(f"scratch: {elsewhere}")
    variables = dict.fromkeys(["PYTHONPATH", "TMPDIR", "SLURM_TMPDIR", "XDG_STATE_HOME"], elsewhere)
    variables["STAGER_CONFIG"] = elsewhere / "site.yaml"
    export = ",".join(f"{name}={value}" for name, value in variables.items())
    job = cluster.submit(f"pause started; srun {data.read}", "-wn1", f"--export=ALL,{export}", *data.staged)
    job.reach("started")
    (agent,) = cluster.agents("n1")
    assert str(elsewhere) not in cluster.root("cat", f"/proc/{agent}/environ").stdout
    assert sum(path.suffix == ".bin" for path in cluster.files_on("n1")) == len(data.paths)
    job.resume("started")
    assert job.wait() == "COMPLETED"
    assert data.report("n1") in job.output and warnings(job.output) == []
    assert [path.name for path in elsewhere.iterdir()] == ["site.yaml"]
