"""YAML files that people type: read within limits, checked against a schema, with errors that name the line."""

import os
import re
from collections.abc import Iterator
from typing import Any

import voluptuous
import yaml

from stager.settings.validators import fold
from stager.util.errors import StagerError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16
MAX_VALUES = 20_000  # with aliases written out

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_Place = tuple[str | int, ...]


def load_yaml(path: str | os.PathLike[str], schema: voluptuous.Schema, newest_version: int) -> Any:
    """What `schema` makes of the file. An empty file is an empty mapping; keys match in any case, with `-` or `_`.

    A file whose `version` is above `newest_version` is refused for that, whatever unknown keys it has.
    """
    path = os.fspath(path)
    try:
        with open(os.path.expanduser(path), "rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise StagerError(f"{path}: {error.strerror}") from None
    if len(text) > MAX_BYTES:
        raise StagerError(f"{path}: larger than the limit of {MAX_BYTES // 1024} KiB for a YAML file")
    lines: dict[_Place, int] = {}
    try:
        _check_limits(text)
        loader = _Loader(text)
        node = loader.get_single_node()
        if isinstance(node, yaml.MappingNode):
            _check_version(node, newest_version)
        data = None if node is None else _build(loader, node, [schema], (), lines)
        return schema({} if data is None else data)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise StagerError(f"{path}, line {line}: {problem}", _hint(problem, text, line)) from None
    except yaml.YAMLError as error:
        raise StagerError(f"{path}: not YAML text: {str(error).splitlines()[0]}", "save it as UTF-8") from None
    except voluptuous.Invalid as error:
        raise _explain(path, error, lines) from None


def _hint(problem: str, text: bytes, line: int) -> str:
    if re.match(rb" *\t", b"".join(text.splitlines()[line - 1 : line])):
        return "indent with blanks, not tabs"
    if "\N{NO-BREAK SPACE}".encode() in text:
        return "the file has no-break spaces, as from a web page: replace them with blanks"
    return "quote a value that starts with `*`" if "alias" in problem and "limit" not in problem else ""


def _problem(text: str, at: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=at.start_mark)


def _check_limits(text: bytes) -> None:
    """Runs on the parser's events, before anything recurses or expands an alias."""
    values = 0
    open_collections: list[tuple[str | None, int]] = []
    weights: dict[str | None, int] = {}
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_collections):
                raise _problem("an alias holds itself, so it nests beyond any limit", event)
            values += weights.get(event.anchor, 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = open_collections.pop()
            weights[anchor] = values - before
        else:
            values += 1
        if len(open_collections) > MAX_DEPTH:
            raise _problem(f"nested deeper than the limit of {MAX_DEPTH} levels", event)
        if values > MAX_VALUES:
            raise _problem(f"over the limit of {MAX_VALUES:,} values, with aliases written out", event)


def _check_version(document: yaml.MappingNode, newest: int) -> None:
    for key, value in document.value:
        if isinstance(key, yaml.ScalarNode) and isinstance(value, yaml.ScalarNode) and fold(key.value) == "version":
            digits = value.value.partition(".")[0][:9]
            if digits.isdecimal() and int(digits) > newest:
                raise _problem(f"version {digits} is newer than this stager reads ({newest}); upgrade stager", key)


def _shapes(schemas: list[Any]) -> Iterator[Any]:
    """The plain mappings, lists and validators inside voluptuous's wrappers."""
    for schema in schemas:
        if hasattr(schema, "validators"):
            yield from _shapes(list(schema.validators))
        elif isinstance(schema, voluptuous.Schema):
            yield from _shapes([schema.schema])
        else:
            yield schema


def _build(loader: Any, node: yaml.Node, schemas: list[Any], place: _Place, lines: dict[_Place, int]) -> Any:
    lines.setdefault(place, node.start_mark.line + 1)
    if len(place) > MAX_DEPTH:
        raise _problem(f"nested deeper than the limit of {MAX_DEPTH} levels", node)
    if isinstance(node, yaml.SequenceNode):
        items = [item for shape in _shapes(schemas) if isinstance(shape, list) for item in shape]
        return [_build(loader, child, items, (*place, index), lines) for index, child in enumerate(node.value)]
    if isinstance(node, yaml.MappingNode):
        return _build_mapping(loader, node, schemas, place, lines)
    if node.tag.endswith(":null") and node.value != "~":  # which is the home folder to anyone who types a path
        return None
    # Numbers stay as typed: YAML would take `010` for 8, and a folder named `2024` or `1.10` for no name.
    return loader.bool_values.get(node.value.lower(), _typed(node)) if node.tag.endswith(":bool") else _typed(node)


def _typed(node: yaml.Node) -> str:
    """In the form of a file name, so that it stands for the same bytes in any locale."""
    return os.fsdecode(node.value.encode(errors="surrogatepass"))


def _build_mapping(
    loader: Any, node: yaml.MappingNode, schemas: list[Any], place: _Place, lines: dict[_Place, int]
) -> dict[str, Any]:
    fields = [
        (key.schema if isinstance(key, voluptuous.Marker) else key, value)
        for shape in _shapes(schemas)
        if isinstance(shape, dict)
        for key, value in shape.items()
    ]
    known = {fold(key): key for key, _ in fields if isinstance(key, str)}
    typed = [key_node for key_node, _ in node.value]
    loader.flatten_mapping(node)
    mapping: dict[str, Any] = {}
    seen = set()
    for key_node, value_node in node.value:
        if not isinstance(key_node, yaml.ScalarNode):
            raise _problem("a key must be a word; quote a value that starts with `{` or `[`", key_node)
        key = known.get(fold(key_node.value), _typed(key_node))
        inner = [value for name, value in fields if name == key or not isinstance(name, str)]
        if fields and not inner:
            raise _problem(f"unknown key '{key}'; the keys here are {', '.join(known.values())}", key_node)
        if key in seen:
            raise _problem(f"the key '{key}' is given twice", key_node)
        if key_node in typed:  # one that came by `<<` may be overridden
            seen.add(key)
        lines[(*place, key)] = key_node.start_mark.line + 1
        mapping[key] = _build(loader, value_node, inner, (*place, key), lines)
    return mapping


def _explain(path: str, error: voluptuous.Invalid, lines: dict[_Place, int]) -> StagerError:
    place: tuple[Any, ...] = tuple(step.schema if isinstance(step, voluptuous.Marker) else step for step in error.path)
    key = next((f"{step}: " for step in reversed(place) if isinstance(step, str)), "")
    while place and place not in lines:
        place = place[:-1]
    problem = error.msg.replace("a dictionary", "`key: value` lines")
    return StagerError(f"{path}, line {lines.get(place, 1)}: {key}{problem}")
