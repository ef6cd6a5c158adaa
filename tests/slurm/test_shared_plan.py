import os


def test_the_policys_size_limit_holds_on_the_node_that_takes_the_plan(cluster, data):
    os.truncate(data.paths[0], 2**21)  # a list gives no sizes, so each node meets the limit as it copies
    options = ["-N2", f"--stage-profile={data.listing}", "--stage-wait=all"]
    output = cluster.complete(f"srun {data.read}", *options)
    assert data.report("n1", 19) in output
    assert data.report("n2", 19) in output
    cluster.assert_clean()
    assert list(cluster.folder.glob("home/*/.local/state/stager/jobs/*/plan.manifest*")) == []
