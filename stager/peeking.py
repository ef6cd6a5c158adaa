"""Guessing what a sampler will yield next, without running it.

Running a sampler ahead would move its draws within the random stream, and running a copy would repeat whatever
else it does. But nearly every sampler draws a whole list and then walks through it, and that list can be read.
"""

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


def samples_in(item: Any) -> list[int]:
    """The sample numbers in what a sampler or a batch sampler yields."""
    try:
        return [operator.index(item)]
    except TypeError:
        if isinstance(item, list | tuple) or (hasattr(item, "ndim") and item.ndim):
            return [sample for part in item for sample in samples_in(part)]
        return []


def _walks_plain_data(cursor: Any) -> bool:
    """The last kind of cursor also walks data sets, whose items must not be loaded."""
    return type(cursor) is not _CURSORS[-1] or any(hasattr(walked, "dtype") for walked in gc.get_referents(cursor))


def _further_draws(sampler: Any, generator: Any) -> Iterator[int]:
    """With replacement, RandomSampler draws 32 at a time. A twin with a generator of its own draws the same."""
    twin = copy.copy(sampler)
    twin.generator = type(generator)(generator.device)
    twin.generator.set_state(generator.get_state())
    draws: Iterator[int] = iter(twin)
    return draws


def _guesses_for_generator(running: Any) -> Iterator[Iterator[Any]]:
    held = gc.get_referents(running)
    held += [part for frame in held if isinstance(frame, FrameType) for part in gc.get_referents(frame)]
    names = running.gi_frame.f_locals
    sampler, samplers = names.get("self"), sys.modules.get("torch.utils.data")
    for guess in itertools.chain.from_iterable(map(guesses, held)):
        if samplers and running.gi_code is samplers.SubsetRandomSampler.__iter__.__code__:
            yield map(sampler.indices.__getitem__, guess)
        elif samplers and type(sampler) is samplers.RandomSampler and sampler.replacement:
            draws = itertools.chain(guess, _further_draws(sampler, names["generator"]))
            yield itertools.islice(draws, len(sampler) - 1)
        else:
            yield guess


def guesses(iterator: Any) -> Iterator[Iterator[Any]]:
    """The rest of each list that the iterator is walking. It may be using one for something else."""
    if type(iterator) in _CURSORS and _walks_plain_data(iterator):
        yield copy.copy(iterator)
    elif type(iterator) is GeneratorType and iterator.gi_frame and not iterator.gi_running:
        yield from _guesses_for_generator(iterator)
