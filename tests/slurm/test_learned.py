from tests.calibration.models import model_of
from tests.slurm.cluster import warnings


def test_the_site_file_names_the_model(cluster, data):
    model = model_of(data.listing.parent, cluster.folder)
    model.chmod(0o644)
    cluster.configure(model=str(model))
    directives = ["--nodes=2", "--stage-policy=learned", f"--stage-profile={data.listing}", "--stage-wait=all"]
    output = cluster.complete(f"srun {data.read}", *directives)
    assert data.report("n1") in output
    assert data.report("n2") in output
    assert "predicted gain: about" in output
    assert [line for line in warnings(output) if "other local storage" not in line] == []


def test_if_the_model_is_missing_the_job_runs_from_the_source(cluster, data):
    cluster.configure(model="/missing/model.json")
    output = cluster.complete(
        data.read, "--stage-policy=learned", f"--stage-profile={data.listing}", "--stage-wait=all"
    )
    assert data.report("n1", 0) in output
    (warning,) = warnings(output)
    assert "/missing/model.json: cannot read the model" in warning
