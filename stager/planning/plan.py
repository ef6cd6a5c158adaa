"""From a profile, a policy and a budget to the files to copy, in the order in which the job first read them."""

from collections.abc import Container, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from stager.planning.budget import fit, seconds_saved
from stager.planning.classes import classify
from stager.planning.gains import Gain, wait_advice
from stager.planning.matching import matches, needs_sizes, size_limit, stageable, unmatched_glob_warnings
from stager.planning.model import Model
from stager.planning.policy import Policy, load_policy, policy_names
from stager.planning.prediction import Prediction, model_warnings, predict
from stager.profiles.sizes import measure
from stager.profiles.table import UNKNOWN, Files, Mask, Profile, Rows
from stager.store.manifest import Entry
from stager.util.audience import OWNER, Audiences, audience_of, narrowest
from stager.util.paths import common_folder
from stager.util.units import count, format_size


@dataclass(frozen=True)
class Plan:
    profile: Profile  # after checking it against the files
    policy: Policy
    classes: NDArray[np.int8]
    chosen: Rows  # in copy order
    over_budget: Rows  # best first
    warnings: list[str]
    advice: str  # if nothing was chosen: why, and what would help
    prediction: Prediction | None = None  # if there is a model
    unprofitable: Rows = field(default_factory=lambda: np.empty(0, np.intp))  # by the model, in a policy that uses it
    listed_over_budget: int = 0

    @property
    def gain(self) -> Gain | None:
        return Gain.of(self.prediction, self.chosen) if self.prediction else None

    @property
    def wait_advice(self) -> str:
        return wait_advice(self.profile.files, self.prediction, self.chosen) if self.prediction else ""

    def entries(self) -> Iterator[Entry]:
        return _entries(self.profile.files, self.chosen)

    def audience(self) -> int:
        """Who may read the manifest: those who can read the profile and list every chosen file's folder."""
        if (of_sources := audience_of(self.profile.sources)) == OWNER:
            return OWNER
        paths = self.profile.files.path[self.chosen].tolist()
        folders = {path.rpartition(b"/")[0] or b"/" for path in paths}
        with ThreadPoolExecutor(32) as threads:  # each answer may be a round trip to a server
            return narrowest([of_sources, *threads.map(Audiences(common_folder(paths)).of_folder, folders)])

    def overflow(self) -> Iterator[Entry]:
        """The files beyond the budget that the index has space to list."""
        return _entries(self.profile.files, self.over_budget[: self.listed_over_budget])

    @property
    def chosen_bytes(self) -> int:
        return total_size(self.profile.files, self.chosen)

    @property
    def size_limit(self) -> int | None:
        """The largest size the policy could accept. The copier must hold unknown and estimated sizes to it."""
        return size_limit(self.policy)


def make_plan(
    profile: Profile,
    policy: Policy,
    *,
    budget: int | None = None,
    inodes: int | None = None,
    check_sizes: bool = True,
    model: Model | None = None,
    scratch: str | None = None,
    overflow: bool = False,
    shared_code: Container[bytes] = (),
) -> Plan:
    """Without `check_sizes`, the source is asked only for sizes that the policy cannot do without.

    A `model` predicts any policy's gain, and chooses for one that uses it. `scratch` is compared with what it measured.
    With `overflow`, the budget also holds the index's entries for files that do not fit.
    `shared_code` was opened on shared storage, and is left to the policy like data.
    """
    profile = measure(profile, None if check_sizes else _sizes_needed(profile.files, policy))
    files = profile.files
    classes = classify(files)
    wanted = _wanted(profile, policy, classes)
    if shared_code:
        is_shared = np.fromiter(map(shared_code.__contains__, files.path), bool, len(files))
        wanted |= is_shared & _wanted(profile, policy._replace(stage_code=True), classes)
    warnings, saving, unprofitable = list(profile.warnings), seconds_saved(files), np.empty(0, np.intp)
    prediction = predict(model, profile) if model else None
    if model and prediction:
        warnings += model_warnings(model, files, prediction, wanted, scratch)
        if policy.use_model:
            saving = prediction.net
            unprofitable = np.flatnonzero(wanted & (saving <= 0))
            wanted &= saving > 0
    rows = np.flatnonzero(wanted)
    rows = rows[np.argsort(files.first_read[rows], kind="stable")]
    chosen, over_budget, listed = fit(files, rows, saving, budget, inodes, overflow)
    if prediction and len(unprofitable) and not len(rows):
        advice = str(Gain.of(prediction, unprofitable))
    else:
        advice = "" if len(chosen) else _advice(profile, policy, classes, over_budget)
    warnings += _unread_warning(files, rows) + unmatched_glob_warnings(policy, files)
    return Plan(profile, policy, classes, chosen, over_budget, warnings, advice, prediction, unprofitable, listed)


def total_size(files: Files, rows: Rows | Mask) -> int:
    return int(np.maximum(files.size[rows], 0).sum())


def _entries(files: Files, rows: Rows) -> Iterator[Entry]:
    for start in range(0, len(rows), 65536):
        batch = rows[start : start + 65536]
        sizes = [None if size == UNKNOWN else size for size in files.size[batch].tolist()]
        yield from map(Entry, files.path[batch].tolist(), sizes)


def _sizes_needed(files: Files, policy: Policy) -> Mask:
    unknown: Mask = (files.size == UNKNOWN) & ~files.written & (files.opens > 0)
    if policy.use_model:  # a copy's cost depends on the size, which is open if no read reached the end
        unbounded: Mask = ~files.measured & ~files.written & (files.reads > 0) & (files.empty_reads == 0)
        return unknown | unbounded
    if needs_sizes(policy):
        return unknown
    # What was opened and never read may be a folder.
    unread: Mask = unknown & (files.reads == 0)
    return unread & matches(policy.include, files, classify(files)) if unread.any() else unread


def _wanted(profile: Profile, policy: Policy, classes: NDArray[np.int8]) -> Mask:
    files = profile.files
    if profile.anonymised:
        return np.zeros(len(files), bool)
    wanted = stageable(files) & matches(policy.include, files, classes) & ~matches(policy.exclude, files, classes)
    return wanted if policy.stage_code else wanted & ~files.code


def _unread_warning(files: Files, wanted: Rows) -> list[str]:
    unread = (files.reads == 0) & (files.opens > 0) & ~files.written & (files.size > 0)
    unread[wanted] = False
    if not unread.any() or not (number := int((~files.take(unread).code).sum())):
        return []
    return [
        f"{count(number, 'file')} had an open and no read, which is also how mmap and sendfile look; "
        "--policy all stages such files"
    ]


def _advice(profile: Profile, policy: Policy, classes: NDArray[np.int8], over_budget: Rows) -> str:
    files = profile.files
    if profile.anonymised:
        return "the log is anonymised, so its files can be analysed but not staged"
    if len(over_budget):
        size = format_size(total_size(files, over_budget))
        return f"{policy.name} matches {count(len(over_budget), 'file')} ({size}), but none fits; raise the budget"
    offers = []
    for name in policy_names():
        other = load_policy(name)
        if not other.use_model and name != policy.name and (wanted := _wanted(profile, other, classes)).any():
            known = (files.size[wanted] != UNKNOWN).all()
            size = f" ({format_size(total_size(files, wanted))})" if known else ""
            offers.append(f"--policy {name} would stage {count(int(wanted.sum()), 'file')}{size}")
    if offers:
        return f"no file matches {policy.name}; {', '.join(offers)}"
    if not files.reads.any():
        return "the profile shows no file being read"
    return "all that the job read is code, or files that it also wrote"
