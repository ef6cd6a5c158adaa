"""`stager calibrate`: measure, fit, and store."""

import contextlib
import datetime
import importlib.metadata
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn

from stager.calibration.baseline import baseline, data_files
from stager.calibration.bench import Limits, open_bench
from stager.calibration.fio import fio_version
from stager.calibration.interrupts import unwinding_on_signals
from stager.calibration.survey import survey
from stager.planning.model_file import is_model, save_model
from stager.profiles import read_profile
from stager.profiles.sizes import measure
from stager.util.errors import StagerError, UsageError, say

_BASELINE_SHARE = 0.25  # of the time, when a model is made as well


def calibrate(shared: str, local: str, limits: Limits, output: str | None, sources: Sequence[str]) -> dict[str, Any]:
    """Write a model to `output`, replay the profile in `sources`, or both. Gives what `--json` prints."""
    if output:
        _check_output(output)
    fio = fio_version()
    profile = measure(read_profile(sources)) if sources else None
    result: dict[str, Any] = {}
    warnings: list[str] = []
    with unwinding_on_signals(), _progress(limits.seconds) as show:
        if profile:
            data_files(profile)
            started = time.monotonic()
            part = limits._replace(seconds=limits.seconds * _BASELINE_SHARE) if output else limits
            with open_bench(shared, local, part, show) as bench:
                result["baseline"] = baseline(bench, profile)
            warnings += profile.warnings + bench.warnings
            limits = limits._replace(seconds=limits.seconds - (time.monotonic() - started))
        if output:
            with open_bench(shared, local, limits, show) as bench:
                measurements = survey(bench)
            warnings += bench.warnings
            show("fitting")
            from stager.calibration.fitting import fit_model  # scikit-learn would add seconds to `stager --help`

            about = {
                "date": datetime.date.today().isoformat(),
                "host": os.uname().nodename,
                "stager": importlib.metadata.version("slurm-stager"),
                "fio": fio,
                "repeats": limits.repeats,
                "warnings": bench.warnings,
            }
            model = fit_model(measurements, about)
            save_model(model, output)
            result |= {"model": output, **model.about, "tiers": measurements["tiers"], "copy": model.copy._asdict()}
    return result | {"warnings": list(dict.fromkeys(warnings))}


def _check_output(path: str) -> None:
    """Before minutes of measuring, not after."""
    if os.path.exists(path) and not (os.path.isfile(path) and (not os.path.getsize(path) or is_model(path))):
        raise UsageError(f"{path} exists and is not a storage model", "remove it, or give -o another name")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise StagerError(f"{path}: cannot write the model: the file is not writable")
    if not os.access(os.path.dirname(os.path.realpath(path)), os.W_OK | os.X_OK):
        raise StagerError(f"{path}: cannot write the model: its folder is missing or not writable")


@contextlib.contextmanager
def _progress(seconds: float) -> Iterator[Callable[[str], None]]:
    """A bar at a terminal, and a line a step in a job's log."""
    started = time.monotonic()
    if not sys.stderr.isatty():
        yield lambda step: say(f"{time.monotonic() - started:3.0f} s: {step}")
        return
    columns = BarColumn(), TimeElapsedColumn(), "{task.description}"
    with Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=2) as progress:
        task = progress.add_task("starting", total=seconds)
        yield lambda step: progress.update(
            task, description=step, completed=min(time.monotonic() - started, seconds - 1)
        )
