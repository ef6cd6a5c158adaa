"""Finding the rest of an epoch's order in a sampler that is already running.

Nearly every sampler first makes the whole order, as a list, array or tensor, and then hands it out. That sequence is
reached from the sampler's iterator as the garbage collector would reach it, and is known by the batches last drawn.
The distance between those batches in it gives this rank's share, whichever library does the sharding.
"""

import functools
import gc
import itertools
import sys
import types
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, cast

from stager.client.observer.values import ABSENT, attributes, indices, item, kind

Slicer = Callable[[int, int], Any]  # the items from one place to another, as a list or range

ENOUGH_SAMPLES = 16  # fewer could match by chance
_MOST_OBJECTS, _WIDEST_HOLDER, _MOST_SEQUENCES, _MOST_PAIRS, _MOST_STARTS = 500, 128, 16, 12, 256
_BLOCK, _FARTHEST_START, _WIDEST_GAP = 4096, 2**24, 2**18
_RANGE_ITERATOR = type(iter(range(0)))


def _with_replacement(generator: Any) -> Any:
    """PyTorch's RandomSampler then draws 32 at a time, so its order is made again from its generator's seed."""
    if not generator.gi_code.co_filename.endswith("torch/utils/data/sampler.py") or generator.gi_frame is None:
        return None
    variables, torch = generator.gi_frame.f_locals, sys.modules["torch"]
    settings = attributes(variables.get("self"))
    if settings.get("replacement") is not True or not {"n", "generator"} <= set(variables):
        return None
    count = min(settings["_num_samples"] or variables["n"], 2**21)
    fresh = torch.Generator().manual_seed(variables["generator"].initial_seed())
    return torch.randint(variables["n"], (count,), generator=fresh, device="cpu")


def _is_order(value: Any) -> bool:
    if kind(value) not in ("list", "tuple", "range", "array", "tensor"):
        return False
    try:
        indices(item(value, (0,) * value.ndim if kind(value) in ("array", "tensor") else 0))
        return len(item(value, slice(3))) == 3
    except ABSENT:
        return False


def _held_by(value: Any) -> list[Any]:
    name = kind(value)
    if name in ("list", "tuple"):
        return list(item(value, slice(8)))
    if name == "dict":
        is_namespace = dict.__contains__(value, "__name__")
        return [] if is_namespace else list(itertools.islice(dict.values(value), _WIDEST_HOLDER))
    if type(value) is _RANGE_ITERATOR:  # it holds no range, and since Python 3.12 not even where that began
        rest = cast(range, value.__reduce__()[1][0])
        return [range(rest.start % rest.step, rest.stop, rest.step)] if rest.step > 0 else []
    if name != "object" or issubclass(type(value), (set, frozenset, deque)):
        return []
    extra = [_with_replacement(value)] if type(value) is types.GeneratorType else []
    return extra + gc.get_referents(value)[:_WIDEST_HOLDER]


def _sequences(iterator: Any, dataset: Any) -> Iterator[Any]:
    queue, seen = deque([iterator]), {id(dataset): dataset}
    while queue and len(seen) < _MOST_OBJECTS:
        value = queue.popleft()
        if id(value) not in seen and kind(value) not in ("int", "str", "code"):
            seen[id(value)] = value
            if _is_order(value):
                yield value
            else:
                queue.extend(_held_by(value))


def _slice(sequence: Any, start: int, stop: int) -> Any:
    part = item(sequence, slice(start, stop))
    return part if type(part) is range else indices(part)


def _slice_through(table: Any, order: Any, start: int, stop: int) -> list[int]:
    return [number for place in _slice(order, start, stop) for number in indices(item(table, place))]


def _places(read: Slicer, batch: list[int], width: int, start: int, stop: int) -> Iterator[int]:
    """Where `batch` lies, as `width` items. An item is a sample, or else a whole batch."""
    for block in range(start, stop, _BLOCK):
        numbers = read(block, block + _BLOCK)
        if not numbers:
            return
        if batch[0] in numbers:
            is_flat = width == len(batch)
            for offset in range(min(len(numbers), _BLOCK)):
                place = block + offset
                if (not is_flat or numbers[offset] == batch[0]) and list(read(place, place + width)) == batch:
                    yield place


def _rest(read: Slicer, place: int, width: int, gap: int) -> Iterator[int]:
    width = width if gap else 256
    while numbers := read(place + gap, place + gap + width):
        yield from numbers
        place += gap + width


def _follow(read: Slicer, batches: list[list[int]], holds_batches: bool) -> Iterator[int] | None:
    """What comes after the batches, if they lie in the sequence with equal gaps."""
    widths = [1 if holds_batches else len(batch) for batch in batches]
    for first in itertools.islice(_places(read, batches[0], widths[0], 0, _FARTHEST_START), _MOST_STARTS):
        end = first + widths[0]
        reach = _WIDEST_GAP if len(batches[0]) > 2 else _BLOCK  # a short batch may lie in many places
        gap = next(_places(read, batches[1], widths[1], end, end + reach), -1) - end
        if gap < 0:
            continue
        for number in range(1, len(batches)):
            if list(read(end + gap, end + gap + widths[number])) != batches[number]:
                break
            end += gap + widths[number]
        else:
            return _rest(read, end, widths[-1], gap) if read(end + gap, end + gap + 1) else None
    return None


def find_order(iterator: Any, dataset: Any, batches: list[list[int]]) -> Iterator[int] | None:
    """The samples that are likely to follow `batches`, which are the last two or more that `iterator` yielded."""
    sequences = list(itertools.islice(_sequences(iterator, dataset), _MOST_SEQUENCES))
    readers: list[tuple[Slicer, Any]] = [(functools.partial(_slice, each), each) for each in sequences]
    # SubsetRandomSampler and Lightning's wrapper yield `table[i] for i in order`.
    for table, order in itertools.islice(itertools.permutations(sequences, 2), _MOST_PAIRS):
        readers.append((functools.partial(_slice_through, table, order), table))
    for read, source in readers:
        try:
            first = item(source, 0)
            holds_batches = kind(first) in ("list", "tuple", "range") or getattr(first, "ndim", 0) > 0
            if (rest := _follow(read, batches, holds_batches)) is not None:
                return rest
        except ABSENT:
            continue
    return None
