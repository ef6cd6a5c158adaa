import json
import sys

from tests.support import CHECKOUT
from tests.support.commands import run

JOB = (sys.executable, "-m", "tests.native.contract.jobs.in_flight")


def test_the_job_sees_its_own_changes_while_the_copier_runs(stage, dataset, slowfs):
    plain = dataset(41, 300_000)
    twin = plain.under(stage.folder / "twin")
    run("cp", "-r", plain.root, twin.root)
    expected = run(*JOB, plain[-1], *plain[:-1], cwd=CHECKOUT).stdout

    slow = twin.under(slowfs(twin.root, "hdd").path)
    assert stage.run(slow, [*JOB, slow[-1], *slow[:-1]], flags=(), cwd=CHECKOUT).stdout == expected
    assert json.loads(stage.stats.read_text())["hits"] > 0


def test_a_file_inherited_open_for_writing_is_never_served_stale(stage, dataset):
    data = dataset(2)
    with data[0].open("r+b") as file:
        script = 'head -c 1 "$0" "$1" > /dev/null; printf rewritten >&0; head -c 9 "$0"'
        assert stage.run(data, ["sh", "-c", script, *data], stdin=file).stdout == "rewritten"
