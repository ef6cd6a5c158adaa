"""A PyTorch sampler that tells the copier its order. This module does not import torch."""

import contextlib
import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from stager.announcements import Announcer
from stager.errors import StagerError, say
from stager.mirror import Index
from stager.peeking import likely_guesses, other_guesses, samples_in
from stager.prefetching import CHUNK, LOOK_AHEAD, read_ahead
from stager.resolver import job_index

__all__ = ["StagedSampler"]

T = TypeVar("T")

_PROOF = 4  # samples that a guess must get right before it is announced
_MOST_FAILURES = 16
_MOST_RANKS = 1024


def _in_step_with(sample: int, guess: Iterator[int]) -> Iterator[int] | None:
    """A rank may take every so-manyth sample of a list. How far off the next one lies tells the step."""
    for skipped, candidate in enumerate(itertools.islice(guess, _MOST_RANKS)):
        if candidate == sample:
            return itertools.islice(guess, skipped, None, skipped + 1)
    return None


class _Forecast:
    """Follows an iterator that runs at its own pace, and announces what it is seen to hold."""

    def __init__(self, index: Index, iterator: Iterator[Any], paths_of: Callable[[list[Any]], Iterable[object]]):
        self._index, self._iterator, self._paths_of = index, iterator, paths_of
        self._announcer = Announcer(index)
        self._guesses: list[Iterator[int]] = []
        self._proven = self._foreseen = 0
        self._announced: deque[int] = deque()
        self._failures = 0

    @property
    def hopeless(self) -> bool:
        return self._failures >= _MOST_FAILURES

    def follow(self, samples: list[int]) -> None:
        for sample in samples:
            if not self._announced:
                self._test_guesses(sample)
            elif self._announced.popleft() == sample:
                self._foreseen += 1
                if self._foreseen == CHUNK or not self._announced:
                    self._failures = 0
            else:  # as when another user of a shared generator has drawn from it
                self.close()
                self._announcer, self._guesses = Announcer(self._index), []
        if not self._guesses:
            self._failures += 1
            self._proven = self._foreseen = 0
            self._guesses = likely_guesses(self._iterator)
            if self._failures > 1 and samples:
                self._guesses += other_guesses(self._iterator, samples[-1])
        elif self._proven >= _PROOF:
            self._announce_more()
        self._announcer.retry()

    def _test_guesses(self, sample: int) -> None:
        if self._proven:
            self._guesses = [guess for guess in self._guesses if next(guess, None) == sample]
        else:
            self._guesses = [rest for guess in self._guesses if (rest := _in_step_with(sample, guess))]
        self._proven += 1

    def _announce_more(self) -> None:
        while len(self._announced) <= LOOK_AHEAD - CHUNK:
            chunk = list(itertools.islice(self._guesses[0], CHUNK))
            if not chunk:
                return
            self._announcer.announce(self._paths_of(chunk))
            self._announced.extend(chunk)

    def close(self) -> None:
        self._announcer.close(withdrawn=sum(1 for _ in self._paths_of(list(self._announced))))
        self._announced.clear()


@functools.cache
def _warn_once(sampler: str) -> None:
    say(f"warning: the order of {sampler} cannot be seen ahead; if it may be run ahead, pass read_ahead=True")


class StagedSampler(Generic[T]):
    """Wraps a sampler or batch sampler, and changes neither its order nor any random stream.

    `paths[i]` is the file of sample `i`, or a tuple of its files. Other attributes, such as `set_epoch`, are the
    sampler's. With `read_ahead` the sampler itself is run ahead, which suits one that has a generator to itself.
    """

    def __init__(self, sampler: Iterable[T], paths: Sequence[Any], *, read_ahead: bool = False) -> None:
        if isinstance(paths, str | bytes) or not hasattr(paths, "__getitem__"):
            raise StagerError(f"StagedSampler's paths are a {type(paths).__name__}", "give a list, in sample order")
        # Not `sampler`, which would hide a batch sampler's own, and with it `batch_sampler.sampler.set_epoch`.
        vars(self).update(_wrapped=sampler, _sample_paths=paths, _read_ahead=read_ahead)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_wrapped" not in vars(self):  # as while it is unpickled
            raise AttributeError(name)
        return getattr(self._wrapped, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self) and hasattr(self._wrapped, name):
            setattr(self._wrapped, name, value)
        else:
            vars(self)[name] = value

    def __len__(self) -> int:
        return len(self._wrapped)

    def __bool__(self) -> bool:
        return bool(self._wrapped)  # an endless sampler has no length to ask

    def __iter__(self) -> Iterator[T]:
        # Not itself a generator: some samplers draw in `iter`, and DataLoader draws between that and the first item.
        iterator: Iterator[T] = iter(self._wrapped)
        index = job_index()
        if index is None:
            return iterator
        return read_ahead(index, iterator, self._paths_of) if self._read_ahead else self._watch(index, iterator)

    def _watch(self, index: Index, iterator: Iterator[T]) -> Iterator[T]:
        forecast = _Forecast(index, iterator, self._paths_of)
        try:
            for item in iterator:
                if forecast.hopeless:
                    _warn_once(type(self._wrapped).__name__)
                else:
                    with contextlib.suppress(Exception):  # a guess is never worth a failed job
                        forecast.follow(samples_in(item))
                yield item
        finally:
            with contextlib.suppress(Exception):
                forecast.close()

    def _paths_of(self, items: list[Any]) -> Iterator[object]:
        for sample in samples_in(items):
            try:
                files = self._sample_paths[sample]
            except LookupError:
                continue
            yield from files if isinstance(files, tuple | list) else (files,)
