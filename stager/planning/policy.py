"""Policies: which files to stage, as rules in a YAML file. Imports no numpy, because sbatch waits for it."""

import fnmatch
import math
import os
import re
from typing import Any, NamedTuple

from voluptuous import All, Invalid, Length, NotIn, Optional, Required

from stager.installation import bundled
from stager.settings.validators import boolean, fold, mapping, number, one_of, one_or_many, size, text
from stager.settings.yaml_file import load_yaml
from stager.util.errors import StagerError

VERSION = 1
CLASSES = ("small", "small-reads", "reread", "streamed", "barely-touched", "written")


class Range(NamedTuple):
    """Both ends are inclusive."""

    low: float = -math.inf
    high: float = math.inf


class Rule(NamedTuple):
    """A file matches if all that the rule states holds."""

    classes: tuple[str, ...]
    globs: dict[str, re.Pattern[bytes]]  # by their text as written
    ranges: dict[str, Range]


class Policy(NamedTuple):
    name: str
    description: str
    include: tuple[Rule, ...]
    exclude: tuple[Rule, ...]
    stage_code: bool
    use_model: bool = False


def policy_names() -> list[str]:
    """The shipped policies, with the one that takes everything last."""
    names = [name.removesuffix(".yaml") for name in os.listdir(bundled("policies")) if name.endswith(".yaml")]
    return sorted(names, key=lambda name: (name == "all", name))


def load_policy(name_or_file: str | os.PathLike[str]) -> Policy:
    name = os.fspath(name_or_file)
    path = os.path.expanduser(name)
    if (shipped := fold(name)) in policy_names():
        name, path = shipped, bundled(f"policies/{shipped}.yaml")
    elif not os.path.exists(path) or os.path.isdir(path):
        raise StagerError(f"no policy is named '{name}'", f"choose {', '.join(policy_names())}, or give a YAML file")
    data = load_yaml(path, _SCHEMA, newest_version=VERSION)
    return Policy(
        name, data["description"].strip(), data["include"], data["exclude"], data["stage-code"], data["use-model"]
    )


def _range(amount: Any) -> All:
    def needs_bounds(value: Any) -> Any:
        if not isinstance(value, dict) or not value:
            raise Invalid("give a bound, as in {below: N}; the bounds are below, at-most, above, at-least")
        return value

    return All(needs_bounds, mapping(dict.fromkeys(("below", "at-most", "above", "at-least"), amount)), _to_range)


def _to_range(bounds: dict[str, float]) -> Range:
    low = max(bounds.get("at-least", -math.inf), math.nextafter(bounds.get("above", -math.inf), math.inf))
    high = min(bounds.get("at-most", math.inf), math.nextafter(bounds["below"], -1) if "below" in bounds else math.inf)
    if low > high:
        raise Invalid("no value lies between these bounds")
    return Range(low, high)


def _glob(written: str) -> tuple[str, re.Pattern[bytes]]:
    """A pattern that does not start at the root may start at any folder. Naming a folder takes all that it holds."""
    pattern = (written if "://" in written else os.path.normpath(os.path.expanduser(written))).rstrip("/")
    if pattern.partition("/")[0] in (".", ".."):
        raise Invalid(f"'{pattern}' matches no path; start at `/`, at `~` or at a folder's name")
    anchored = pattern if pattern.startswith(("/", "*")) or "://" in pattern else f"*/{pattern}"
    spellings = {anchored, anchored.replace("/**/", "/")}
    choices = (fnmatch.translate(spelling + inside) for spelling in sorted(spellings) for inside in ("", "/*"))
    return written, re.compile(os.fsencode("|".join(choices)))


def _to_rule(keys: dict[str, Any]) -> Rule:
    return Rule(keys.pop("class", ()), dict(keys.pop("path", ())), keys)


_NEEDS_RULES = "a policy needs this key, with its rules"
_NOT_EMPTY = Length(min=1, msg="this must not be empty")
_RULE = {
    "class": All(one_or_many(one_of(*CLASSES)), _NOT_EMPTY),
    "path": All(one_or_many(All(text, _glob)), _NOT_EMPTY),
    **dict.fromkeys(("size", "bytes-read", "read-size"), _range(size)),
    **dict.fromkeys(("opens", "reads", "passes", "scattered-reads"), _range(number)),
}
_RULES = one_or_many(All(mapping(_RULE), _to_rule))
_SCHEMA = mapping(
    {
        "version": number,
        Optional("description", default=""): lambda words: str(words or ""),
        Required("include", msg=_NEEDS_RULES): All(NotIn([None], _NEEDS_RULES), _RULES),
        Optional("exclude", default=list): _RULES,
        Optional("stage-code", default=False): boolean,
        Optional("use-model", default=False): boolean,
    }
)
