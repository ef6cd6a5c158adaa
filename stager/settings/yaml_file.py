"""YAML files that people type: read within limits, checked against a schema, with errors that name the line."""

import os
import re
from collections.abc import Callable
from typing import Any

import voluptuous
import yaml

from stager.settings.validators import UnknownKey, fold
from stager.util.errors import StagerError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 16
MAX_VALUES = 20_000  # with aliases written out

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_KeyPath = tuple[str, ...]  # the folded keys and list positions that lead to a value


def load_yaml(path: str | os.PathLike[str], schema: Callable[[Any], Any], newest_version: int) -> Any:
    """What `schema` makes of the file. An empty file is an empty mapping."""
    try:
        with open(os.path.expanduser(path), "rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise StagerError(f"{path}: {error.strerror}") from None
    if len(text) > MAX_BYTES:
        raise StagerError(f"{path}: larger than the limit of {MAX_BYTES // 1024} KiB for a YAML file")
    lines: dict[_KeyPath, int] = {}
    try:
        _check_depth(text)
        root = yaml.compose(text, _Loader)
        data = root and _build(root, (), lines)
        version = str(data.get("version")).partition(".")[0][:9] if isinstance(data, dict) else ""
        if version.isdecimal() and int(version) > newest_version:  # which also explains any unknown key
            problem = f"version {version} is newer than this stager reads ({newest_version}); upgrade stager"
            raise StagerError(f"{path}, line {lines.get(('version',), 1)}: {problem}")
        return schema({} if data is None else data)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise StagerError(f"{path}, line {line}: {problem}", _hint(problem, text, line)) from None
    except yaml.YAMLError as error:
        raise StagerError(f"{path}: not YAML text: {str(error).splitlines()[0]}", "save it as UTF-8") from None
    except voluptuous.MultipleInvalid as errors:
        first = errors.errors[0]
        steps = tuple(map(fold, first.path))
        line = next((lines[steps[:end]] for end in range(len(steps), -1, -1) if steps[:end] in lines), 1)
        keys = [f"{step}: " for step in first.path if not isinstance(step, int)]
        key = keys[-1] if keys and not isinstance(first, UnknownKey) else ""
        raise StagerError(f"{path}, line {line}: {key}{first.msg}") from None


def _hint(problem: str, text: bytes, line: int) -> str:
    if re.match(rb" *\t", b"".join(text.splitlines()[line - 1 : line])):
        return "indent with blanks, not tabs"
    if "\N{NO-BREAK SPACE}".encode() in text:
        return "the file has no-break spaces, as from a web page: replace them with blanks"
    return "quote a value that starts with `*`" if "alias" in problem and "limit" not in problem else ""


def _problem(text: str, at: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=at.start_mark)


def _check_depth(text: bytes) -> None:
    """Runs on the parser's events, because composing nodes recurses in C and could overflow the stack."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _problem(f"nested deeper than the limit of {MAX_DEPTH} levels", event)


def _build(node: yaml.Node, at: _KeyPath, lines: dict[_KeyPath, int]) -> Any:
    """The node's value, with aliases written out. Adds each value's line to `lines`.

    Numbers stay text: YAML would take `010` for 8, and a folder named `1.10` for a number.
    """
    lines.setdefault(at, node.start_mark.line + 1)
    if len(at) > MAX_DEPTH:
        raise _problem(f"aliases nest deeper than the limit of {MAX_DEPTH} levels, or one holds itself", node)
    if len(lines) > MAX_VALUES:
        raise _problem(f"over the limit of {MAX_VALUES:,} values, with aliases written out", node)
    if isinstance(node, yaml.SequenceNode):
        return [_build(item, (*at, str(index)), lines) for index, item in enumerate(node.value)]
    if isinstance(node, yaml.ScalarNode):
        if node.tag.endswith(":null") and node.value != "~":  # in a path, that is the home folder
            return None
        if node.tag.endswith(":bool") and node.value.lower() in yaml.SafeLoader.bool_values:
            return yaml.SafeLoader.bool_values[node.value.lower()]
        return os.fsdecode(node.value.encode(errors="surrogatepass"))  # the same bytes in any locale
    mapping = {}
    for key_node, value in node.value:
        if not isinstance(key_node, yaml.ScalarNode):
            raise _problem("a key must be a word; quote a value that starts with `{` or `[`", key_node)
        if (key := fold(key_node.value)) in mapping:
            raise _problem(f"the key '{key_node.value}' is given twice", key_node)
        lines[(*at, key)] = key_node.start_mark.line + 1
        mapping[key] = _build(value, (*at, key), lines)
    merged = mapping.pop("<<", [])
    for defaults in merged if isinstance(merged, list) else [merged]:
        if not isinstance(defaults, dict):
            raise _problem("`<<` takes a mapping, or a list of them", node)
        mapping = defaults | mapping
    return mapping
