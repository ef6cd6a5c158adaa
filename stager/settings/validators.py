"""The kinds of value in a YAML file, for the schemas that `load_yaml` takes."""

import math
from collections.abc import Callable
from typing import Any

import voluptuous

from stager.util.units import parse_size


class UnknownKey(voluptuous.Invalid):
    """Its message names the key."""


def fold(word: Any) -> str:
    """What all spellings of a key or choice have in common."""
    return str(word).strip().lower().replace("_", "-").replace(" ", "-")


def size(value: Any) -> int:
    """A validator for `2MB`, `2 MiB`, `1.5g` or a number of bytes."""
    try:
        return parse_size(value)
    except ValueError as error:
        raise voluptuous.Invalid(str(error) if value else "write a size, such as 500GB, or leave the key out") from None


def number(value: Any) -> float:
    try:
        amount = float(str(value))
    except ValueError:
        amount = math.nan
    if not 0 <= amount < math.inf:
        raise voluptuous.Invalid(f"'{value}' is not a number of 0 or more" if value else "write a number")
    return amount


def text(value: Any) -> str:
    if isinstance(value, bool):
        raise voluptuous.Invalid("expected text; put a word such as `no` or `off` in quotes")
    if not isinstance(value, str) or not value:
        raise voluptuous.Invalid("expected text")
    return value


def boolean(value: Any) -> bool:
    """A validator that takes no empty value for false."""
    try:
        return bool(voluptuous.Boolean()(str(value)))
    except voluptuous.Invalid:
        raise voluptuous.Invalid("write true or false") from None


def one_of(*choices: str) -> Callable[[Any], str]:
    """A validator for one word out of several, in any letter case."""
    known = {fold(choice): choice for choice in choices}

    def validate(value: Any) -> str:
        if fold(value) not in known:
            raise voluptuous.Invalid(f"'{value}' is not one of {', '.join(choices)}")
        return known[fold(value)]

    return validate


def one_or_many(validator: Any) -> Callable[[Any], tuple[Any, ...]]:
    """A validator for a list, whose brackets may be left out around a single item."""
    one, many = voluptuous.Schema(validator), voluptuous.Schema([validator])

    def validate(value: Any) -> tuple[Any, ...]:
        if value is None:  # all of its items are commented out
            return ()
        return tuple(many(value)) if isinstance(value, list) else (one(value),)

    return validate


def mapping(fields: dict[Any, Any]) -> voluptuous.Schema:
    """A validator for folded keys, which it gives back spelled as in `fields`."""
    known = {fold(key): str(key) for key in fields}

    def respell(value: Any) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise voluptuous.Invalid("expected `key: value` lines")
        if unknown := [key for key in value if key not in known]:
            raise UnknownKey(f"unknown key '{unknown[0]}'; the keys here are {', '.join(known.values())}", unknown[:1])
        return {known[key]: each for key, each in value.items()}

    return voluptuous.Schema(voluptuous.All(respell, fields))
