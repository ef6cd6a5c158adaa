"""Applies a policy's rules to the per-file table."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stager.planning.classes import NUMBERS
from stager.planning.policy import Policy, Range, Rule
from stager.profiles.table import UNKNOWN, Files, Mask

_QUANTITIES: dict[str, Callable[[Files], NDArray[Any]]] = {
    "size": lambda files: files.size,
    "bytes-read": lambda files: files.bytes_read,
    "read-size": lambda files: files.mean_read_size,
    "opens": lambda files: files.opens,
    "reads": lambda files: files.reads,
    "passes": lambda files: files.passes,
    "scattered-reads": lambda files: files.scattered_reads,
}


def matches(rules: tuple[Rule, ...], files: Files, classes: NDArray[np.int8]) -> Mask:
    """The files that match any of the rules. An unknown size is below every bound."""
    matched = np.zeros(len(files), bool)
    for rule in rules:
        fits = ~matched
        if rule.classes:
            fits &= np.isin(classes, [NUMBERS[name] for name in rule.classes])
        for name, (low, high) in rule.ranges.items():
            values = _QUANTITIES[name](files)
            fits &= (low <= values) & (values <= high)
        for glob in rule.globs.values():
            untried = fits & ~matched
            matched[untried] = [glob.match(path) is not None for path in files.path[untried]]
        if not rule.globs:
            matched |= fits
    return matched


def unmatched_glob_warnings(policy: Policy, files: Files) -> list[str]:
    """A mistyped glob would silently stage what was to be kept off the node, or leave out what was wanted."""
    globs = {text: glob for rule in policy.include + policy.exclude for text, glob in rule.globs.items()}
    unmatched = [text for text, glob in globs.items() if not any(map(glob.match, files.path))]
    if not unmatched:
        return []
    others = f" (and {len(unmatched) - 1:,} more)" if len(unmatched) > 1 else ""
    is_literal = any(mark in unmatched[0] for mark in "{$\u201c\u201d\u2018\u2019")
    why = "; braces, variables and curly quotes stand for themselves" if is_literal else ""
    return [f"{policy.name}: the glob {unmatched[0]}{others} matches no file{why}"]


def stageable(files: Files) -> Mask:
    """The files that any policy may take: with a path or URL, never written, and read or perhaps mapped."""
    named: Mask = np.fromiter((path.startswith(b"/") or b"://" in path for path in files.path), bool, len(files))
    maybe_mapped: Mask = (files.opens > 0) & (files.size != UNKNOWN)
    return named & ~files.written & ((files.reads > 0) | maybe_mapped)


def size_limit(policy: Policy) -> int | None:
    """The largest size that the policy could accept of a file that was not known to be larger."""
    highest = max((_size_range(rule).high for rule in _by_size(policy)), default=math.inf if policy.include else 0)
    return None if highest == math.inf else math.floor(highest)


def needs_sizes(policy: Policy) -> bool:
    """Whether the policy needs true sizes. If not, the copier can apply `size_limit` to files of unknown size."""
    if len({_size_range(rule).high for rule in _by_size(policy)}) > 1:
        return True
    if any("size" in rule.ranges for rule in policy.exclude) or any(
        _size_range(rule).low >= 0 for rule in policy.include
    ):
        return True
    return any(_follows_from_size(rule) for rule in policy.include + policy.exclude)


def _by_size(policy: Policy) -> list[Rule]:
    """A rule that asks for scattered reads takes only files whose reads, and so whose extent, the profile shows."""
    return [
        rule for rule in policy.include if "size" in rule.ranges or rule.ranges.get("scattered-reads", Range()).low <= 0
    ]


def _size_range(rule: Rule) -> Range:
    return rule.ranges.get("size", Range())


def _follows_from_size(rule: Rule) -> bool:
    reads = rule.ranges.get("reads", Range())
    counts_reads = reads.low > 1 or reads.high < math.inf
    return bool(rule.classes) or counts_reads or "bytes-read" in rule.ranges or "read-size" in rule.ranges
