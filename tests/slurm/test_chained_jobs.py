"""A job that a staged job submits."""

import re

import pytest


@pytest.mark.parametrize("staged", [True, False], ids=["with its own options", "with none"])
def test_it_takes_over_nothing_of_its_parents_staging(cluster, data, staged):
    folder = cluster.new_folder()
    (folder / "file").write_text("the parent's data")
    directives = [f"#SBATCH {directive}" for directive in data.staged if staged]
    (folder / "child.sh").write_text("\n".join(["#!/bin/bash", *directives, data.read, "env"]))
    body = f"echo $STAGER_JOB >parent; APPTAINER_BIND+=,/mine sbatch --wait -o child {folder}/child.sh"
    options = ["--stage-wait=all", f"--stage-profile={folder}/" if staged else "--stage-policy=small-files"]
    job = cluster.submit(body, "-wn1", *options)
    assert job.wait() == "COMPLETED"
    child = (job.folder / "child").read_text()
    assert data.report("", None if staged else 0) in child
    assert (job.folder / "parent").read_text().strip() not in child
    assert "stage_profile" not in child
    left = re.findall(r"(?m)^\w*STAGER_(?:JOB|RECORD|SUBMIT|WARNED).*|^.*libstager.*", child)
    assert bool(left) == staged, left
    assert re.search(r"(?m)^APPTAINER_BIND=/mine", child)
