"""A calibration in plain words."""

import shlex
from typing import Any

from rich.console import Console

from stager.calibration.cases import NEAR_TIE
from stager.planning.model import TIERS
from stager.util.terminal import print_commands, print_line
from stager.util.units import count, format_seconds, format_size

_CLEARLY_FASTER = 1.2


def print_calibration(result: dict[str, Any], console: Console) -> None:
    if "model" in result:
        _print_storage(result, console)
        _print_model("Reads", result, result["repeats"], console)
        if "writes" in result:
            _print_model("Writes", result["writes"], result["repeats"], console)
    if "baseline" in result:
        _print_baseline(result["baseline"], console)
    for warning in result["warnings"]:
        print_line(console, "Warning", warning, "bold yellow")
    if "model" in result:
        command = f"stager plan SOURCE --policy learned --model {shlex.quote(result['model'])}"
        print_commands(
            console, "the model is written; plan with it, or name it as `model:` in the site file", [command]
        )


def _print_storage(result: dict[str, Any], console: Console) -> None:
    for name, tier in result["tiers"].items():
        print_line(
            console,
            name.capitalize(),
            f"{tier['folder']} ({tier['mount']['kind']}): {format_seconds(tier['lookup_seconds'])} to find a file, "
            f"{format_seconds(tier['read_seconds'])} for a small read, {format_size(tier['bytes_per_second'])}/s in a "
            "large one",
        )
    copy = result["copy"]
    speed = format_size(1 / copy["seconds_per_byte"])
    print_line(console, "Copier", f"{format_seconds(copy['seconds_per_file'])} a file, plus its bytes at {speed}/s")
    if cold := [name for name, tier in result["tiers"].items() if tier["cold"]]:
        print_line(
            console,
            "Caches",
            f"this node's cache was kept out of the {' and '.join(cold)} times; "
            "a cache in a server or a drive is beyond a user's reach, and may be in them",
        )


def _print_model(label: str, result: dict[str, Any], repeats: int, console: Console) -> None:
    print_line(
        console,
        label,
        f"the model names the faster tier in {result['accuracy']:.1%} of {count(result['cases'], 'case')} by "
        f"cross-validation (always the commonest answer: {result['commonest_answer_accuracy']:.1%}), and errs in "
        f"the saving by {result['learners'][result['learner']]['error']:.1%}. Each case ran {count(repeats, 'time')}. "
        f"The local tier won {result['local_wins']:.0%}; "
        f"in {result['near_ties']:.0%} the tiers were within {NEAR_TIE - 1:.0%}",
    )
    shares = (f"{name.replace('_', ' ')} {share:.0%}" for name, share in result["importance"].items())
    print_line(console, "Features", f"by importance: {', '.join(shares)}")


def _print_baseline(baseline: dict[str, Any], console: Console) -> None:
    job = baseline["job"]
    work = job["other_seconds"]
    needs = "The profile does not show how fast it could take them"
    if work:
        needs = (
            f"Its other work takes {format_seconds(work)}, so to wait no longer than it works it needs "
            f"{format_size(job['bytes'] / work)}/s and {job['opens'] / work:,.0f} opens a second"
        )
    print_line(
        console,
        "Job",
        f"reads {format_size(job['bytes'])} from {count(job['files'], 'file')} "
        f"(median {format_size(job['median_size'])}) in {count(round(job['opens']), 'open')}, "
        f"with {count(job['readers'], 'reader')}. {needs}",
    )
    for name in TIERS:
        tier = baseline[name]
        waits = f", {tier['seconds'] / (tier['seconds'] + work):.0%} of the readers' time" if work else ""
        print_line(
            console,
            name.capitalize(),
            f"gives this mix {format_size(tier['bytes_per_second'])}/s and {tier['opens_per_second']:,.0f} opens a "
            f"second: {format_seconds(tier['seconds'])} of waiting{waits}",
        )
    print_line(console, "Verdict", _verdict(baseline["shared"]["seconds"], baseline["local"]["seconds"], work or 0))


def _verdict(shared: float, local: float, work: float) -> str:
    if shared < _CLEARLY_FASTER * local:
        return "the local tier is not clearly faster for this mix, so staging all of it does not pay"
    if shared + work < 1.05 * (local + work):
        return "the shared tier keeps up with this job, so staging gains little"
    saved = format_seconds(shared - local)
    return f"the local tier is {shared / local:.1f} times as fast for this mix; staging saves up to {saved}"
