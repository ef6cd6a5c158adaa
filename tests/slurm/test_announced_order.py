"""Ranks on several nodes tell their own node's copier what they will read."""

RANK = """
import os, random, sys, time
import stager
from stager.store.index import State
from stager.client.resolver import job_index

paths = open(sys.argv[1]).read().splitlines()
rank, index = int(os.environ["SLURM_PROCID"]), job_index()
for epoch in range(2):
    mine = random.Random(epoch).sample(paths, len(paths))[rank::2]
    for path in stager.prefetch(mine):
        deadline = time.monotonic() + 30
        while (number := index.find(path.encode())) is None or index.state(number) != State.READY:
            assert time.monotonic() < deadline, f"no copy of {path}"
            time.sleep(0.005)
        with open(path, "rb") as file:
            assert len(file.read()) == 32768
print(os.uname().nodename, index.head.hits, index.head.copied_files)
"""


def test_each_node_fetches_its_ranks_files_though_a_quarter_fits(cluster, public_folder, dataset, manifest):
    folder = public_folder()
    files = dataset(400, 32768, root=folder / "data")
    listing, plan = files.write_list(folder / "files.txt"), manifest(files, folder / "plan.manifest")
    (folder / "rank.py").write_text(RANK)
    for path in folder.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)

    body = f"srun {cluster.python} {folder}/rank.py {listing}"
    output = cluster.complete(body, "-N2", f"--stage-manifest={plan}", "--stage-budget=3MiB")

    reports = sorted(line.split() for line in output.splitlines() if line.startswith(("n1 ", "n2 ")))
    assert [node for node, _, _ in reports] == ["n1", "n2"], output
    for _, hits, copied in reports:
        assert int(hits) >= 395  # a copy outside the window may go between the wait and the open
        assert int(copied) < 550  # its two halves, and what the plan had put there before
