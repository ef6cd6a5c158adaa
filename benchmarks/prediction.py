"""How often the storage model names the faster of two emulated tiers, and how long it takes to predict.

One tier answers slowly and moves bytes fast, and the other the reverse, so that each wins a good part of the cases.
With --keep-data the model and the programs' times are kept, and a second run only fits and scores again.
"""

import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
from sklearn.model_selection import GroupKFold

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
from stager.profiles.table import Files, Floats, Profile, Totals

TIERS = {
    "shared": {"meta_us": 2000, "io_us": 2000, "mbps": 750},
    "local": {"meta_us": 50, "io_us": 50, "mbps": 40},
}
CHECKOUT = Path(__file__).parents[1]
VERBS = "read", "write"
TARGET = 0.96
PRISMIO = {"held-out IOR runs": ("", 0.9447), "four simulation codes": (121, 0.9586)}
MPI_PACKAGES = "openmpi-bin python3-mpi4py python3-h5py-mpi python3-lammps liblammps-dev"


def mpi_job(suite: str, ranks: int) -> list[str]:
    """Waiting ranks must leave the processor to the emulated storage."""
    options = "--allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1 --mca btl self,vader"
    return ["mpirun", *options.split(), "-n", str(ranks), "/usr/bin/python3", "-m", "benchmarks.prediction_mpi", suite]


SUITES = {
    "held-out": {f"{ranks}-ranks": mpi_job("held-out", ranks) for ranks in (1, 2, 4)},
    "development": {
        "serial": [sys.executable, "-m", "benchmarks.prediction_programs"],
        **{f"{ranks}-ranks": mpi_job("development", ranks) for ranks in (2, 4)},
    },
}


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


def accuracy_row(verb: str, what: str, said: Floats, measured: Floats) -> Target:
    """Prints a row of the table. The commoner answer is that of these very cases, which flatters it."""
    scores, local_wins = score(said, measured), np.mean(measured[:, 1] < measured[:, 0])
    figures = (scores["accuracy"], max(local_wins, 1 - local_wins), local_wins, near_ties(measured).mean())
    shares = "".join(f"{share:>11.1%}" for share in (*figures, scores["error"]))
    print(f"{verb + 's':7}{what:36}{len(measured):6}{shares}")
    return Target(f"accuracy on {verb}s, {what}", scores["accuracy"], at_least=TARGET)


def held_out_cases(model: Model, verb: str) -> Target:
    """Each case is predicted by a fit without it, and without any case of equal features."""
    cases = model.measurements
    samples = Samples.of_reads(cases["cases"]) if verb == "read" else Samples.of_writes(cases["write_cases"])
    said = np.empty_like(samples.seconds)
    for train, test in GroupKFold(5, shuffle=True, random_state=1).split(said, groups=samples.configurations()):
        said[test] = samples.take(test).predicted(samples.take(train).fit())
    return accuracy_row(verb, "held-out calibration cases", said, samples.seconds)


def program_times(folder: Path, command: list[str], verb: str, repeats: int) -> dict[str, list[dict[str, float]]]:
    """Each run's seconds for each group, added to those that were kept. A first run is recorded, and is not timed."""
    path, recording = folder / f"{verb}.json", folder / f"{verb}-recording"
    source = folder / ("data" if verb == "read" else "written")

    def run(tier: str, *wrapper: object) -> dict[str, float]:
        if verb == "write":
            shutil.rmtree(source, ignore_errors=True)
        with mounted(tier, source, folder) as mount:
            return json.loads(execute([*wrapper, *command, verb, mount.path], cwd=CHECKOUT).splitlines()[-1])

    if not path.exists():
        for left in (source, recording):  # by a run that was cut short
            shutil.rmtree(left, ignore_errors=True)
        folder.mkdir(exist_ok=True)
        record = [STAGER, "record", "-o", recording, "--"]
        if verb == "read":
            execute([*command, "write", source], cwd=CHECKOUT)
            execute([*record, *command, verb, source], cwd=CHECKOUT)
        else:
            run("shared", *record)
        path.write_text(json.dumps({tier: [] for tier in TIERS}))
    runs = json.loads(path.read_text())
    while len(runs["shared"]) < repeats:
        for tier in TIERS:
            runs[tier].append(run(tier))
        path.write_text(json.dumps(runs))
    return runs


def program_groups(work: Path, suite: str, verb: str, repeats: int) -> tuple[list[str], Floats, Floats]:
    """The groups' names, and their predicted and measured seconds on each tier."""
    names, said, measured = [], [], []
    for job, command in SUITES[suite].items():
        runs = program_times(folder := work / f"{suite}-{job}", command, verb, repeats)
        frame = stager.predict(folder / f"{verb}-recording", work / "model.json")
        for group in runs["shared"][0]:
            files = frame[frame.index.str.startswith(f"{folder}/{'data' if verb == 'read' else 'shared'}/{group}/")]
            if not len(files):
                raise BenchmarkError(f"the recording lacks the files of {group}")
            names.append(f"{job} {group}")
            said.append([files[f"{tier}_seconds"].sum() for tier in TIERS])
            measured.append([statistics.median_low(run[group] for run in runs[tier]) for tier in TIERS])
    return names, np.array(said), np.array(measured)


def accuracies(work: Path, model: Model, suite: str, repeats: int) -> list[Target]:
    programs = {verb: program_groups(work, suite, verb, repeats) for verb in VERBS}
    print(f"A near-tie has the slower tier within {NEAR_TIE - 1:.0%}, and counts like any other case.")
    print("The error is that of the saving, as a share of the slower tier's time.\n")
    headings = "right", "commoner", "local wins", "near-ties", "error"
    print(f"{'':43}{'cases':>6}" + "".join(f"{heading:>11}" for heading in headings))
    targets = []
    for verb, (_, said, measured) in programs.items():
        targets += [held_out_cases(model, verb), accuracy_row(verb, f"{suite} real programs", said, measured)]
        local_wins = float(np.mean(measured[:, 1] < measured[:, 0]))
        targets.append(Target(f"share of those {verb}s that the local tier wins", local_wins, 0.8, 0.2))
    for what, (cases, right) in PRISMIO.items():
        print(f"{'PrismIO, ' + what:43}{cases:>6}{right:>11.2%}   reads and writes together, on real hardware")
    for verb, (names, said, measured) in programs.items():
        for row in np.flatnonzero((said[:, 1] < said[:, 0]) != (measured[:, 1] < measured[:, 0])):
            times = "{:.0f} and {:.0f} ms, predicted {:.0f} and {:.0f}".format(*1000 * measured[row], *1000 * said[row])
            print(f"  wrong {verb}: {names[row]}: {times}")
    return targets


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
    arguments.add_argument("--set", choices=SUITES, default="held-out", dest="suite", help="of real programs")
    options = arguments.parse_args(argv)
    probe = "mpirun --allow-run-as-root -n 1 /usr/bin/python3 -c 'import h5py, lammps; assert h5py.get_config().mpi'"
    if subprocess.run(probe, shell=True, capture_output=True).returncode:
        raise BenchmarkError(f"the real programs need Debian's {MPI_PACKAGES}")
    if not slowfs.available():
        raise BenchmarkError(f"emulated storage needs {slowfs.REQUIREMENTS}")
    with tempfile.TemporaryDirectory(prefix="stager-bench-", dir="/dev/shm") as temporary:
        work = (options.keep_data or Path(temporary)).resolve() / "prediction"
        work.mkdir(parents=True, exist_ok=True)
        model = calibrated(work, options.time)
        targets = accuracies(work, model, options.suite, options.repeats)
    results = planning_times(model, options.files, options.repeats)
    added = results["learned"].seconds - results["without a model"].seconds
    targets.append(Target("seconds that predicting adds", added, at_most=2))
    title = f"Planning {options.files:,} files with {model.about['learner']}, and its accuracy (emulated storage)"
    return 0 if report(title, results, targets, options.json) else 1
