"""What a model says of a profile's files, and when not to trust it."""

import os
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from stager.planning.features import PAGE, Features, features
from stager.planning.model import Model
from stager.profiles.table import Files, Floats, Mask, Profile
from stager.util.mounts import Mount, mount_of, mounts_by_name
from stager.util.units import count, format_size

_SAMPLED_FILES = 32
BEYOND = 2  # times the highest measured value


@dataclass(frozen=True)
class Prediction:
    """For each file, seconds of the job's run time: the time waited, divided by the number of readers."""

    features: Features
    shared: Floats
    local: Floats
    copy: Floats

    @property
    def saved(self) -> Floats:
        return self.shared - self.local

    @property
    def net(self) -> Floats:
        return self.saved - self.copy


def predict(model: Model, profile: Profile) -> Prediction:
    files = profile.files
    known = features(files, profile.pace.readers)
    # More readers than were measured are taken to get no more out of a tier.
    readers = np.clip(known["readers"], 1, max(model.ranges["readers"][1], 1))
    opens = np.maximum(files.opens, 1)
    # Readers that divide a file among them use what is read ahead for each other, so each has a file of its share.
    divided = (readers >= 1.5) & (opens <= 2 * np.round(readers)) & (abs(known["passes_per_open"] * opens - 1) < 0.5)
    parts = np.where(divided, opens, 1)
    seen = {"readers": readers, "size": known["size"] / parts, "passes_per_open": known["passes_per_open"] * parts}
    shared, local = (tier.seconds(known | seen, opens) / readers for tier in (model.shared, model.local))
    return Prediction(known, shared, local, model.copy.seconds(known["size"]))


def model_warnings(
    model: Model, files: Files, prediction: Prediction, rows: Mask, scratch: str | None = None
) -> list[str]:
    """Warnings about these files, which are to be copied to `scratch` if that is known."""
    if not rows.any():
        return []
    warnings = storage_warnings(model, files.path[rows])
    # Each node has its own disk, under any device name, so only the kind can be compared.
    if scratch and (kind := mount_of(scratch).kind) != model.local.mount.kind:
        warnings.append(
            f"the model measured other local storage ({model.local.folder}, {model.local.mount.kind}) "
            f"than this job's ({kind}); calibrate again"
        )
    if beyond := _outside_range(model, {name: column[rows] for name, column in prediction.features.items()}):
        warnings.append(f"the model's times are extrapolated outside the measured range: {'; '.join(beyond)}")
    return warnings


def storage_warnings(model: Model, paths: Any) -> list[str]:
    """Whether a sample of the paths lies on the shared storage that was measured."""
    measured, paths = model.shared.mount, paths[:: len(paths) // (_SAMPLED_FILES + 1) + 1]
    others: Counter[Mount] = Counter()
    names = list(map(os.fsdecode, paths))
    alike = defaultdict(list)
    for path, mount in zip(names, mounts_by_name(names), strict=True):
        if "://" in path:
            others[Mount(path.partition("://")[0] + "://", "object store", "")] += 1
        else:
            alike[mount].append(path)
    # Following links costs the source a request for each name, while the copier waits. So one file stands for a mount.
    for group in alike.values():
        if (found := next(filter(os.path.exists, group), None)) and not measured.same_storage(mount := mount_of(found)):
            others[mount] += len(group)
    return [
        f"the model measured other storage ({measured.folder}, {measured.kind}) than "
        f"{'that of' if number == len(paths) else 'that of some of'} these files ({mount.folder}, {mount.kind}); "
        "calibrate there"
        for mount, number in others.most_common(1)
        if number > len(paths) / 10  # a job's file list or settings often lie elsewhere
    ]


def _outside_range(model: Model, known: Features) -> list[str]:
    highest = {name: bounds[1] for name, bounds in model.ranges.items()}
    wordings = {
        "size": f"above {format_size(highest['size'])}",
        "read_size": f"read in pieces above {format_size(highest['read_size'])}",
        "reads_per_open": f"with over {highest['reads_per_open']:,.0f} reads an open",
        "passes_per_open": f"read over {highest['passes_per_open']:,.0f} times in one open",
    }
    found = []
    for name, wording in wordings.items():
        beyond = known[name] > BEYOND * highest[name]
        if name == "passes_per_open":  # a single page costs the storage the same however often it is read
            beyond &= known["size"] > PAGE
        if beyond.any():
            found.append(f"{count(int(beyond.sum()), 'file')} {wording}")
    if known["readers"][0] > BEYOND * highest["readers"]:
        found.append(f"{known['readers'][0]:,.0f} readers at once, where {highest['readers']:,.0f} were measured")
    return found
