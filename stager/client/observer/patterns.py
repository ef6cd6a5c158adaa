"""How a data set names a sample's files, worked out from the paths that it opened for some samples.

A pattern is a tuple of pieces. A piece is literal text, or a field with the form in which the path spells it.
"""

import bisect
import os
from collections.abc import Iterator
from typing import Any

from stager.client.observer.fields import Sample, evaluate, find_fields
from stager.client.observer.values import ABSENT, plain

Pattern = tuple[Any, ...]
Column = tuple[str, ...]  # a text for each sample

SEARCHED_SAMPLES = 16
_MOST_STEPS, _MOST_PATTERNS = 10_000, 64
_SHORTEST_CONSTANT = 4
_NUMBER_FORMS = [("digits", width) for width in range(1, 13)]
_TEXT_FORMS = [(name, parts) for parts in range(5) for name in ("tail", "stem")] + [("folder", 0)]


def _spell(value: Any, form: tuple[str, int]) -> str:
    name, size = form
    if name == "digits":
        return str(value).zfill(size)
    if name == "folder":
        return os.path.dirname(str(value))
    tail = "/".join(str(value).split("/")[-size:]) if size else str(value)
    return os.path.splitext(tail)[0] if name == "stem" else tail


def path_of(pattern: Pattern, sample: Sample) -> str | None:
    try:
        return "".join(
            piece if isinstance(piece, str) else _spell(plain(evaluate(piece[0], *sample)), piece[1])
            for piece in pattern
        )
    except ABSENT:
        return None


def _pieces(samples: list[Sample], paths: list[str]) -> list[tuple[Column, Any]]:
    """Those that occur in the paths, shortest first."""
    text = "\0".join(paths)
    pieces: dict[Column, Any] = {}
    for values, field in find_fields(samples).items():
        for form in _NUMBER_FORMS if isinstance(values[0], int) else _TEXT_FORMS:
            column = tuple(_spell(value, form) for value in values)
            if column not in pieces and all(part and part in text for part in column):
                pieces[column] = (field, form)
    return sorted(pieces.items(), key=lambda piece: sum(map(len, piece[0])))


def _continuations(paths: list[str], start: str) -> Iterator[str]:
    """The letters that follow `start` in the sorted paths."""
    place = bisect.bisect_right(paths, start)
    while place < len(paths) and paths[place].startswith(start):
        letter = paths[place][len(start)]
        yield letter
        place = bisect.bisect_left(paths, start + chr(ord(letter) + 1))


def _begins(paths: list[str], start: str, count: int) -> bool:
    """Whether so many of the sorted paths begin with `start`."""
    place = bisect.bisect_left(paths, start) + count - 1
    return place < len(paths) and paths[place].startswith(start)


def _search(samples: list[Sample], opened: set[str]) -> Iterator[Pattern]:
    """Spells all samples' paths side by side, and goes on only while each is the start of an opened path.

    So it need not know which sample opened which file. Long fields are tried first, and literal text last.
    """
    paths = sorted(opened)
    pieces = _pieces(samples, paths)
    stack: list[tuple[Column, Pattern]] = [(("",) * len(samples), ())]
    seen: set[Column] = set()
    while stack and len(seen) < _MOST_STEPS:
        starts, pattern = stack.pop()
        varies = len(set(starts)) > 1
        if starts in seen or not all(_begins(paths, start, 1 if varies else 2) for start in starts):
            continue
        seen.add(starts)
        if varies and opened.issuperset(starts):
            yield pattern
        for letter in _continuations(paths, starts[0]):
            joined = (*pattern[:-1], pattern[-1] + letter) if pattern and isinstance(pattern[-1], str) else None
            stack.append((tuple(start + letter for start in starts), joined or (*pattern, letter)))
        for column, piece in pieces:
            # A short value that all these samples share, such as a label, would match anywhere by chance.
            is_weak = len(column[0]) < _SHORTEST_CONSTANT and len(set(column)) == 1
            if is_weak and not starts[0].endswith("/"):
                continue
            if _begins(paths, starts[0] + column[0] + "/" * is_weak, 1):
                stack.append((tuple(map(str.__add__, starts, column)), (*pattern, piece)))


def find_patterns(samples: list[Sample], opened: set[str]) -> list[Pattern]:
    """Those that give an opened path for every one of the samples."""
    spread = samples[:: -(-len(samples) // SEARCHED_SAMPLES)]
    found = _search(spread, opened)
    return [each for each in found if all(path_of(each, sample) in opened for sample in samples)][:_MOST_PATTERNS]
