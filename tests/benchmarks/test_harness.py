import json
import sys

import pytest

from benchmarks import job, peers, slowfs
from benchmarks.copying import verify_copies
from benchmarks.harness import Arena, BenchmarkError, Result, parser, race, ratio, report
from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.needs import need


@pytest.fixture
def arena(tmp_path):
    need(slowfs.available(), slowfs.REQUIREMENTS)
    return Arena("tiny", 8, keep=tmp_path)


def options(*words):
    return parser("", repeats=1).parse_args(words)


def test_methods_take_turns_on_cold_mounts(arena):
    order = []

    def reader(name):
        def method(trial):
            order.append(name)
            (arena.shared / arena.names[0]).read_bytes()

        return method

    results = race(arena, "pfs", {name: reader(name) for name in "abc"}, options("--repeats=2", "--only=c"))
    assert order == ["a", "c", "a", "c"]
    assert results["c"].notes_by_run == [{"source opens": 1}] * 2


def test_a_slow_method_runs_once(arena):
    results = race(arena, "pfs", {"quick": lambda trial: 1.0, "slow": lambda trial: 31.0}, options("--repeats=3"))
    assert [len(result.runs) for result in results.values()] == [3, 1]


def test_a_run_stopped_at_the_limit_proves_only_a_lower_bound(arena):
    methods = {"quick": lambda trial: 0.5, "endless": lambda trial: trial.run("sh", "-c", "sleep 600 & wait")}
    results = race(arena, "pfs", methods, options("--limit=1"))
    assert ratio(results, "endless", "quick", at_least=1.5).met
    assert not ratio(results, "endless", "quick", at_most=5).met


def test_a_wrong_checksum_is_refused(arena):
    def corrupt(trial):
        peers.cp(trial)
        (arena.scratch / arena.names[0]).write_bytes(b"other")

    with pytest.raises(BenchmarkError, match="corrupt gave the checksum"):
        race(arena, "pfs", {"local": job.local, "corrupt": job.copy_first(corrupt)}, options())


def test_a_wrong_copy_is_refused(arena):
    with pytest.raises(BenchmarkError, match="missing or wrong"):
        race(arena, "pfs", {"idle": lambda trial: None}, options(), verify_copies)


def test_a_missed_target_is_shown_and_stored(tmp_path, capsys):
    results = {"a": Result([1, 2, 9], [{}]), "b": Result([3], [{}])}
    assert not report("title", results, [ratio(results, "b", "a", at_most=1.2)], tmp_path / "out.json")
    assert "MISSED  b / a: 1.500 (at most 1.2)" in capsys.readouterr().out
    assert json.loads((tmp_path / "out.json").read_text())["targets"][0]["met"] is False


@pytest.mark.parametrize("name", ["job", "copying", "startup", "hdd"])
def test_benchmark_runs_to_its_table(name, tmp_path):
    need(slowfs.available(), slowfs.REQUIREMENTS)
    small = ["--files=6", "--repeats=1", "--preset=pfs", f"--json={tmp_path}/out.json"]
    result = run(sys.executable, "-m", "benchmarks", name, *small, cwd=CHECKOUT, check=False)
    assert (tmp_path / "out.json").exists(), result.stderr
    assert json.loads((tmp_path / "out.json").read_text())["targets"]
