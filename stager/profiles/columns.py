"""Lists whose lines hold more than a path: CSV and TSV with labels, Kaldi's and fairseq's lists, and JSON Lines."""

import csv
import json
import os
from collections.abc import Callable, Sequence
from functools import partial

from stager.util.paths import is_url

Row = dict[int | str, bytes]
Exists = Callable[[bytes], bool]

_SAMPLED_LINES, _MOST_COLUMNS = 8, 64
_TABLE_SUFFIXES = (".csv", ".tsv")


def _json_row(line: bytes) -> Row:
    try:
        fields = json.loads(line) if line.startswith(b"{") else {}
        return {key: os.fsencode(text) for key, text in fields.items() if isinstance(text, str) and "\0" not in text}
    except (ValueError, RecursionError):
        return {}


def _separated_row(separator: str, line: bytes) -> Row:
    cells = next(csv.reader([os.fsdecode(line)], delimiter=separator, skipinitialspace=True))
    return {number: os.fsencode(cell.strip()) for number, cell in enumerate(cells)}


def _without_last_word(line: bytes) -> Row:
    """Caffe's `name label`, where the name may hold blanks."""
    return {0: line.rsplit(None, 1)[0]}


_FORMATS: list[Callable[[bytes], Row]] = [
    _json_row,
    *(partial(_separated_row, separator) for separator in "\t,;| "),
    _without_last_word,
]


def _found(rows: list[Row], exists: Exists) -> dict[int | str, int]:
    """The columns that name files, each with how often it does."""
    keys = list(dict.fromkeys(key for row in rows for key in row))[:_MOST_COLUMNS]
    counts = {key: sum(bool(row.get(key)) and exists(row[key]) for row in rows) for key in keys}
    # Beside local paths, a URL only says where a file once came from.
    local = {
        key: count for key, count in counts.items() if count and not any(is_url(row.get(key, b"")) for row in rows)
    }
    counts = local or counts
    return {key: count for key, count in counts.items() if 2 * count > max(counts.values())}


def paths_in_columns(list_name: str, lines: Sequence[bytes], is_file: Exists) -> list[bytes] | None:
    """The paths of a table, row by row. None if whole lines name files at least as often as any column does."""
    sample = lines[-1 :: -(len(lines) // _SAMPLED_LINES + 1)]
    whole = sum(map(is_file, sample))
    if list_name.endswith(_TABLE_SUFFIXES):  # a URL is not looked up, and so would pass with its label attached
        whole -= any(b"://" in line for line in sample)
    if whole == len(sample):
        return None
    found = [(split, _found([split(line) for line in sample], is_file)) for split in _FORMATS]
    order = [
        (max(columns.values(), default=0), split is _json_row or any(len(split(line)) > 1 for line in sample))
        for split, columns in found
    ]
    if max(order)[0] <= max(whole, 0):
        return None
    split, columns = found[order.index(max(order))]
    first = [split(lines[0]).get(key, b"") for key in columns]
    has_header = not any(b"." in cell or b"/" in cell or is_file(cell) for cell in first if cell)
    return [row[key] for row in map(split, lines[has_header:]) for key in columns if row.get(key)]
