"""How often the storage model names the faster of two emulated tiers, and how long it takes to predict.

One tier answers slowly and moves bytes fast, and the other the reverse, so that each wins a good part of the cases.
With --keep-data the model and the programs' times are kept, and a second run only fits and scores again.
"""

import json
import shutil
import statistics
import sys
import tempfile
import time
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
from sklearn.model_selection import GroupShuffleSplit

import stager
from benchmarks import slowfs
from benchmarks.harness import STAGER, BenchmarkError, Result, Target, parser, report
from benchmarks.harness.trial import execute
from stager.calibration.cases import NEAR_TIE
from stager.calibration.fitting import Samples, fit_model, near_ties, score
from stager.planning.model import Model
from stager.planning.model_file import load_model, save_model
from stager.planning.plan import make_plan
from stager.planning.policy import load_policy
from stager.profiles.table import Files, Profile, Totals

TIERS = {
    "shared": {"meta_us": 2000, "io_us": 2000, "mbps": 750},
    "local": {"meta_us": 50, "io_us": 50, "mbps": 40},
}
CHECKOUT = Path(__file__).parents[1]
PROGRAMS = [sys.executable, "-m", "benchmarks.prediction_programs"]


def mounted(tier: str, source: Path, work: Path) -> AbstractContextManager[slowfs.Mount]:
    source.mkdir(exist_ok=True)
    return slowfs.mounted(None, source, work / tier, **TIERS[tier])


def calibrated(work: Path, seconds: int) -> Model:
    path = work / "model.json"
    if not path.exists():
        with mounted("shared", work / "a", work) as shared, mounted("local", work / "b", work) as local:
            execute(
                [STAGER, "calibrate", "--shared", shared.path, "--local", local.path, "--time", seconds, "-o", path]
            )
    model = load_model(path)
    save_model(fit_model(model.measurements, model.about), path)
    return load_model(path)


def held_out(model: Model) -> list[Target]:
    """Cases with equal features stay on one side, with their repeats."""
    cases = model.measurements["cases"]
    configurations = Samples.of(cases).configurations()
    rows = []
    for train, test in GroupShuffleSplit(10, test_size=0.2, random_state=1).split(cases, groups=configurations):
        fitted = fit_model(model.measurements | {"cases": [cases[row] for row in train]})
        known, measured = Samples.of([cases[row] for row in test])
        said = np.column_stack([tier.timing.seconds(known) for tier in (fitted.shared, fitted.local)])
        commonest = np.mean((measured[:, 1] < measured[:, 0]) == (fitted.about["local_wins"] > 0.5))
        clear = ~near_ties(measured)
        rows.append((score(said, measured)["accuracy"], commonest, score(said[clear], measured[clear])["accuracy"]))
    accuracy, commonest, without_ties = np.array(rows).T
    print(
        f"{len(cases)} cases; ten splits gave {accuracy.min():.1%} to {accuracy.max():.1%}; always the commonest "
        f"answer gave {commonest.mean():.1%}; {model.about['near_ties']:.1%} are near-ties, and without them the "
        f"accuracy is {without_ties.mean():.1%}"
    )
    return [
        Target("share of the cases that the local tier wins", model.about["local_wins"], at_least=0.3, at_most=0.7),
        Target("held-out accuracy", float(accuracy.mean()), at_least=0.95),
    ]


def program_times(work: Path, repeats: int) -> dict[str, list[dict[str, float]]]:
    from benchmarks.prediction_programs import write_groups

    path, data = work / "programs.json", work / "data"
    if not path.exists():
        for left in (data, work / "recording"):  # by a run that was cut short
            shutil.rmtree(left, ignore_errors=True)
        write_groups(data)
        execute([STAGER, "record", "-o", work / "recording", "--", *PROGRAMS, data], cwd=CHECKOUT)
        runs: dict[str, list[dict[str, float]]] = {tier: [] for tier in TIERS}
        for tier in [*TIERS] * repeats:
            with mounted(tier, data, work) as mount:
                runs[tier].append(json.loads(execute([*PROGRAMS, mount.path], cwd=CHECKOUT)))
        path.write_text(json.dumps(runs))
    return json.loads(path.read_text())


def real_programs(work: Path, repeats: int) -> list[Target]:
    runs = program_times(work, repeats)
    frame = stager.predict(work / "recording", work / "model.json")
    groups = list(runs["shared"][0])
    files = [frame[frame.index.str.startswith(f"{work}/data/{group}/")] for group in groups]
    if not all(map(len, files)):
        raise BenchmarkError("the recording lacks some of the programs' files")
    said = np.array([[each.shared_seconds.sum(), each.local_seconds.sum()] for each in files])
    measured = np.array(
        [[statistics.median_low(run[group] for run in runs[tier]) for tier in TIERS] for group in groups]
    )
    local_wins, ties = measured[:, 1] < measured[:, 0], near_ties(measured)
    wrong = (said[:, 1] < said[:, 0]) != local_wins
    print(f"{len(groups)} groups, of which the local tier wins {local_wins.sum()}; {ties.sum()} are near-ties")
    for row in np.flatnonzero(wrong | ties):
        times = "{:.0f} and {:.0f} ms, predicted {:.0f} and {:.0f}".format(*1000 * measured[row], *1000 * said[row])
        print(f"  {'wrong' if wrong[row] else 'right'}{', near-tie' * int(ties[row])}: {groups[row]}: {times}")
    return [Target("groups of real programs' files that are right", float(1 - wrong.mean()), at_least=0.95)]


def planning_times(model: Model, count: int, repeats: int) -> dict[str, Result]:
    """The worst case for the trees, which look up like files once: no two files are read alike."""
    rng = np.random.default_rng(0)
    size, reads = (np.exp(rng.uniform(*np.log(ends), count)).astype(int) for ends in ((1e3, 1e8), (1, 1e3)))
    consecutive = (reads * rng.random(count)).astype(int)
    files = Files.of(
        [b"/data/%d/%d.bin" % (number % 1000, number) for number in range(count)],
        **{"size": size, "extent": size, "measured": True, "opens": 1, "bytes_read": size * rng.random(count)},
        **{"reads": reads, "consecutive_reads": consecutive, "sequential_reads": (reads + consecutive) // 2},
    )
    profile, learned = Profile(files, Totals.of(files)), load_policy("learned")
    with tempfile.NamedTemporaryFile() as stored:
        save_model(model, stored.name)
        plans = {
            "without a model": lambda: make_plan(profile, learned._replace(use_model=False), check_sizes=False),
            "learned": lambda: make_plan(profile, learned, check_sizes=False, model=load_model(stored.name)),
        }
        results = {name: Result(notes_by_run=[{}]) for name in plans}
        for name in [*plans] * repeats:
            started = time.perf_counter()
            plans[name]()
            results[name].runs.append(time.perf_counter() - started)
    return results


def main(argv: list[str]) -> int:
    arguments = parser(__doc__, files=128_000, presets="pfs")
    arguments.add_argument("--time", type=int, default=300, metavar="SECONDS", help="for the calibration")
    options = arguments.parse_args(argv)
    if not slowfs.available():
        raise BenchmarkError(f"emulated storage needs {slowfs.REQUIREMENTS}")
    with tempfile.TemporaryDirectory(prefix="stager-bench-", dir="/dev/shm") as temporary:
        work = (options.keep_data or Path(temporary)).resolve() / "prediction"
        work.mkdir(parents=True, exist_ok=True)
        model = calibrated(work, options.time)
        print(f"A near-tie has the slower tier within {NEAR_TIE - 1:.0%}, and counts like any other case.")
        targets = [*real_programs(work, options.repeats), *held_out(model)]
    results = planning_times(model, options.files, options.repeats)
    added = results["learned"].seconds - results["without a model"].seconds
    targets.append(Target("seconds that predicting adds", added, at_most=2))
    title = f"Planning {options.files:,} files with {model.about['learner']}, and its accuracy (emulated storage)"
    return 0 if report(title, results, targets, options.json) else 1
