"""A model as JSON. See docs/formats.md."""

import json
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from voluptuous import All, ExactSequence, Invalid, Length, Optional, Range, Schema

from stager.planning.features import FEATURES, INPUT_COUNT, TERMS
from stager.planning.model import TIERS, CopyCost, Model, Tier, Timing, Writes
from stager.planning.write_features import WRITE_FEATURES, WRITE_INPUT_COUNT, WRITE_TERMS
from stager.util.atomic import replacing
from stager.util.audience import EVERYONE
from stager.util.errors import StagerError, refuse_newer
from stager.util.limits import read_small
from stager.util.mounts import Mount

FORMAT = "stager-model"
VERSION = 2
MAX_BYTES = 32 << 20
_MAKE_ONE = "make one with `stager calibrate --shared DIR --local DIR -o MODEL`"


def load_model(path: str | os.PathLike[str] | None) -> Model:
    if path is None:
        raise StagerError("no storage model is named, by --model or by `model:` in the site file", _MAKE_ONE)
    path = os.path.expanduser(path)
    path = path if os.path.exists(path) else os.path.expandvars(path)
    document = _read(path)
    if isinstance(version := document.get("version"), int):
        refuse_newer(path, "model", version, VERSION, "upgrade stager, or calibrate again")
    try:
        fields = Schema(_MODEL, required=True)(document)
    except Invalid as error:
        place = ".".join(map(str, error.path))
        raise StagerError(f"{path}: the model is damaged at {place}: {error.msg}", "calibrate again") from None
    del fields["format"], fields["version"]
    return Model(**fields)


def is_model(path: str) -> bool:
    """Of any version."""
    try:
        return bool(_read(path))
    except StagerError:
        return False


def save_model(model: Model, path: str | os.PathLike[str]) -> None:
    """A job that plans meanwhile sees the old model or the whole new one."""
    sections = {
        "format": FORMAT,
        "version": VERSION if model.writes else 1,
        "about": model.about,
        "ranges": model.ranges,
        "copy": model.copy._asdict(),
        "shared": _tier_as_json(model.shared),
        "local": _tier_as_json(model.local),
        **({"writes": _writes_as_json(model.writes)} if model.writes else {}),
        "measurements": model.measurements,
    }
    lines = (f'"{key}": {json.dumps(value, allow_nan=False)}' for key, value in sections.items())
    with replacing(path, "model", EVERYONE) as file:  # a site shares it, and it tells of test files only
        file.write(("{\n" + ",\n".join(lines) + "\n}\n").encode())


def _tier_as_json(tier: Tier) -> dict[str, Any]:
    return tier._asdict() | {"mount": tier.mount._asdict(), "timing": _timing_as_json(tier.timing, "readers")}


def _writes_as_json(writes: Writes) -> dict[str, Any]:
    return {**{tier: _timing_as_json(getattr(writes, tier), "writers") for tier in TIERS}, "ranges": writes.ranges}


def _timing_as_json(timing: Timing, who: str) -> dict[str, Any]:
    return {who: timing.concurrency, "costs": timing.costs, "trees": timing.trees}


def _read(path: str) -> dict[str, Any]:
    try:
        document = json.loads(read_small(path, MAX_BYTES))
    except OSError as error:
        raise StagerError(f"{path}: cannot read the model: {error.strerror}", _MAKE_ONE) from None
    except (ValueError, RecursionError) as error:
        raise StagerError(f"{path}: not a storage model, which is JSON: {error}", _MAKE_ONE) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise StagerError(f"{path}: not a storage model", _MAKE_ONE)
    return document


def _amount(value: Any) -> float:
    if not isinstance(value, int | float) or not 0 <= value < 1e19:
        raise Invalid("expected a number of 0 or more")
    return float(value)


def _trees(inputs: int, trees: list[Any]) -> list[Any]:
    pending = list(trees)
    while pending:
        match pending.pop():
            case [int(column), int(number) | float(number), low, high] if 0 <= column < inputs:
                pending += low, high
            case int(number) | float(number):
                pass
            case _:
                raise Invalid("a tree is a number, or [input, threshold, tree, tree]")
        if not -100 < number < 100:
            raise Invalid("a tree holds a number that is no logarithm of a time or a size")
    return trees


def _timing(who: str, terms: int, inputs: int) -> All:
    def make(costs: list[list[float]], trees: list[Any], **rest: list[float]) -> Timing:
        if len(costs) != len(rest[who]) or rest[who] != sorted(rest[who]):
            raise Invalid(f"expected ascending numbers of {who}, and a row of costs for each")
        return Timing(rest[who], costs, trees)

    rows = [All([_amount], Length(terms, terms))]
    return _object(
        make, {who: All([_amount], Length(min=1)), "costs": rows, "trees": All(list, partial(_trees, inputs))}
    )


def _object(make: Callable[..., Any], keys: dict[str, Any]) -> All:
    return All(Schema(keys, required=True), lambda fields: make(**fields))


_RANGE = ExactSequence([_amount, _amount])
_WRITES = {
    **dict.fromkeys(TIERS, _timing("writers", len(WRITE_TERMS), WRITE_INPUT_COUNT)),
    "ranges": dict.fromkeys(WRITE_FEATURES, _RANGE),
}
_TIER = {
    "folder": str,
    "mount": _object(Mount, dict.fromkeys(Mount._fields, str)),
    "lookup_seconds": _amount,
    "stat_seconds": _amount,
    "timing": _timing("readers", len(TERMS), INPUT_COUNT),
}
_MODEL = {
    "format": FORMAT,
    "version": All(int, Range(min=1)),
    "about": dict,
    "ranges": dict.fromkeys(FEATURES, _RANGE),
    "copy": _object(CopyCost, dict.fromkeys(CopyCost._fields, _amount)),
    "shared": _object(Tier, _TIER),
    "local": _object(Tier, _TIER),
    Optional("writes"): _object(Writes, _WRITES),
    "measurements": dict,
}
