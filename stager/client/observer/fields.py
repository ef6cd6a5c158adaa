"""What a data set holds about each sample, such as `self.samples[i][0]` or `self.images[self.ids[i]]["file"]`.

A field is the route to such a value: a tuple of steps, each a verb and its argument. The empty route is the index.
"""

import itertools
import types
from collections import deque
from collections.abc import Iterator
from typing import Any

from stager.client.observer.values import ABSENT, attributes, item, kind, plain

Field = tuple[tuple[str, Any], ...]
Sample = tuple[Any, int]  # a data set, and an index into it

_TABLES = ("list", "tuple", "dict", "range", "array", "tensor", "frame", "series")
_WIDEST_RECORD = 64
_MOST_PARTS, _MOST_FIELDS, _MOST_LOOK_UPS = 500, 500, 10_000
_NESTED_LOOK_UPS = 3


def _globals(dataset: Any) -> dict[str, Any]:
    """Those that its `__getitem__` names."""
    method = next((vars(base)["__getitem__"] for base in type(dataset).__mro__ if "__getitem__" in vars(base)), None)
    if type(method) is not types.FunctionType:
        return {}
    return {name: method.__globals__[name] for name in method.__code__.co_names if name in method.__globals__}


def evaluate(field: Field, dataset: Any, index: int) -> Any:
    value: Any = index
    for verb, argument in field:
        if verb == "self":
            value = dataset
        elif verb == "global":
            value = _globals(dataset)[argument]
        elif verb == "attribute":
            value = attributes(value)[argument]
        else:
            value = item(value, argument if verb == "item" else plain(evaluate(argument, dataset, index)))
    return value


def _children(value: Any) -> Iterator[tuple[tuple[str, Any], Any]]:
    name = kind(value)
    keys: Any = ()
    if name in ("object", "subset", "concatenation"):
        yield from ((("attribute", key), child) for key, child in attributes(value).items())
    elif name in ("list", "tuple"):
        keys = range(len(item(value, slice(_WIDEST_RECORD + 1))))
    elif name == "dict":
        keys = list(itertools.islice(dict.keys(value), _WIDEST_RECORD + 1))
    elif name == "frame":
        keys = value.columns[:_WIDEST_RECORD].tolist()
    elif name == "array" and value.ndim == 1 and value.dtype.kind in "OSUiu":
        keys = range(len(value))
    if len(keys) <= _WIDEST_RECORD:
        yield from ((("item", key), item(value, key)) for key in keys if type(key) in (int, str))


def _parts(roots: list[tuple[Field, Any]], depth: int) -> Iterator[tuple[Field, Any]]:
    """The roots and what they hold, nearest first."""
    queue = deque((field, value, depth) for field, value in roots)
    for _ in range(_MOST_PARTS):
        if not queue:
            return
        field, value, left = queue.popleft()
        yield field, value
        if left:
            queue.extend(((*field, step), child, left - 1) for step, child in _children(value))


def _column(field: Field, samples: list[Sample]) -> tuple[Any, ...] | None:
    try:
        column = tuple(plain(evaluate(field, *sample)) for sample in samples)
    except ABSENT:
        return None
    return None if None in column else column


def find_fields(samples: list[Sample]) -> dict[tuple[Any, ...], Field]:
    """The numbers and texts that all the samples have, each column of values with the shortest route to it."""
    dataset, first = samples[0]
    roots: list[tuple[Field, Any]] = [((("global", name),), value) for name, value in _globals(dataset).items()]
    parts = list(_parts([((("self", None),), dataset), *roots], depth=4))
    tables = [(field, value) for field, value in parts if kind(value) in _TABLES]
    found: dict[tuple[Any, ...], Field] = {tuple(index for _, index in samples): ()}
    keys: list[tuple[Field, Any]] = [((), first)]
    for _ in range(_NESTED_LOOK_UPS):
        pairs, keys = itertools.islice(itertools.product(keys, tables), _MOST_LOOK_UPS), []
        for (key_field, key), (table_field, table) in pairs:
            try:
                record = item(table, key)
            except ABSENT:
                continue
            for field, value in _parts([((*table_field, ("look up", key_field)), record)], depth=2):
                if len(found) < _MOST_FIELDS and plain(value) is not None:
                    column = _column(field, samples)
                    if column and found.setdefault(column, field) is field:
                        keys.append((field, column[0]))
    for field, value in parts:  # such as a root folder, which differs among the parts of a ConcatDataset
        if field[-1][0] != "item" and isinstance(plain(value), str) and (column := _column(field, samples)):
            found.setdefault(column, field)
    return found
