"""Guessing what a sampler will yield next, without running it.

Running a sampler ahead would move its draws within the random stream, and running a copy would repeat whatever
else it does. But nearly every sampler draws a whole list and then walks through it, and that list can be read.
"""

import contextlib
import copy
import gc
import itertools
import operator
import sys
from collections.abc import Iterator
from types import FrameType, GeneratorType
from typing import Any


class _Indexed:
    def __getitem__(self, position: int) -> None: ...


# Copying one of these copies a position and nothing else. The last is what NumPy's arrays use.
_CURSORS = (type(iter([0])), type(iter((0,))), type(iter(range(0))), type(iter(_Indexed())))
_ADAPTERS = (map, filter, zip, enumerate, itertools.islice, itertools.chain, itertools.cycle)
_DEEPEST = 8
_LONGEST_ARRAY = 2**27  # a longer one is data, and searching it would take seconds


def samples_in(item: Any) -> list[int]:
    """The sample numbers in what a sampler or a batch sampler yields."""
    try:
        return [operator.index(item)]
    except TypeError:
        if isinstance(item, list | tuple) or (hasattr(item, "ndim") and item.ndim):
            return [sample for part in item for sample in samples_in(part)]
        return []


def _is_cursor(thing: Any) -> bool:
    """The last kind of cursor also walks data sets, whose items must not be loaded."""
    if type(thing) is _CURSORS[-1]:
        return any(map(_is_array, gc.get_referents(thing)))
    return type(thing) in _CURSORS


def _is_array(thing: Any) -> bool:
    return type(thing).__name__ in ("ndarray", "Tensor")


def _is_list_of_numbers(thing: Any) -> bool:
    if _is_array(thing):
        return thing.ndim == 1 and "int" in str(thing.dtype) and len(thing) <= _LONGEST_ARRAY
    return type(thing) in (list, tuple, range) and bool(thing) and hasattr(type(thing[0]), "__index__")


def _attributes(thing: Any) -> list[Any]:
    return list(getattr(thing, "__dict__", {}).values())


def _parts(iterator: Any) -> list[Any]:
    if type(iterator) is GeneratorType:
        if not iterator.gi_frame or iterator.gi_running:
            return []
        held = gc.get_referents(iterator)  # the only way to the iterator of a `for` loop
        held += [part for frame in held if type(frame) is FrameType for part in gc.get_referents(frame)]
        names = iterator.gi_frame.f_locals
        return [*held, *names.values(), *_attributes(names.get("self"))]
    if type(iterator) in _ADAPTERS:  # `map` and `zip` keep their iterators in a tuple
        held = gc.get_referents(iterator)
        return held + [part for parts in held if type(parts) is tuple for part in parts[:_DEEPEST]]
    return _attributes(iterator) if hasattr(type(iterator), "__next__") else []


def _everything_held(iterator: Any) -> list[Any]:
    found, level = {id(iterator): iterator}, [iterator]
    for _ in range(_DEEPEST):
        new = {id(part): part for thing in level for part in _parts(thing) if id(part) not in found}
        found |= new
        level = list(new.values())
    return list(found.values())


def _with_further_draws(rest: Iterator[Any], held: list[Any]) -> Iterator[Any]:
    """With replacement, RandomSampler draws 32 at a time. A twin with a generator of its own draws the same."""
    samplers = sys.modules.get("torch.utils.data")
    for thing in held:
        names = thing.gi_frame.f_locals if type(thing) is GeneratorType and thing.gi_frame else {}
        sampler: Any = names.get("self")
        if samplers and type(sampler) is samplers.RandomSampler and sampler.replacement:
            twin, generator = copy.copy(sampler), names["generator"]
            twin.generator = type(generator)(generator.device)
            twin.generator.set_state(generator.get_state())
            return itertools.islice(itertools.chain(rest, twin), len(sampler) - 1)
    return rest


def _after(numbers: Any, sample: int) -> Iterator[Any]:
    place = int((numbers == sample).nonzero()[0][0]) if _is_array(numbers) else numbers.index(sample)
    return map(numbers.__getitem__, range(place + 1, len(numbers)))


def _samples(items: Iterator[Any]) -> Iterator[int]:
    """A wrong guess may fail in any way, and then it just ends."""
    with contextlib.suppress(Exception):
        for item in items:
            yield from samples_in(item)


def likely_guesses(iterator: Any) -> list[Iterator[int]]:
    """The rest of each list that the iterator is walking. It may be using one for something else."""
    held = _everything_held(iterator)
    return [_samples(_with_further_draws(copy.copy(cursor), held)) for cursor in filter(_is_cursor, held)]


def other_guesses(iterator: Any, last_sample: int) -> list[Iterator[int]]:
    """It may look up what it walks in a second list, or keep its place in a list by a counter."""
    held = _everything_held(iterator)
    guesses: list[Iterator[Any]] = []
    for numbers in filter(_is_list_of_numbers, held):
        guesses += [map(numbers.__getitem__, copy.copy(cursor)) for cursor in filter(_is_cursor, held)]
        with contextlib.suppress(LookupError, ValueError):
            guesses.append(_after(numbers, last_sample))
    return list(map(_samples, guesses))
