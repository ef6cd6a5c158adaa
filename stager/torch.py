"""A PyTorch sampler that tells the copier its order. This module does not import torch."""

import contextlib
import copy
import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar, cast

from stager.client.hints import read_ahead
from stager.client.proxy import Proxy, make_proxy
from stager.client.resolver import job_index
from stager.client.sample_order import is_known, only_batches, predict_order, samples_in
from stager.store.hint_queue import CHUNK, LOOK_AHEAD, HintWriter
from stager.store.index import Index
from stager.util.errors import StagerError, say

__all__ = ["StagedSampler"]

T = TypeVar("T")


def _paths_of(paths: Sequence[Any], items: list[Any]) -> Iterator[object]:
    for sample in samples_in(items):
        try:
            files = paths[sample]
        except Exception:  # a hint is never worth a failed job
            continue
        yield from files if isinstance(files, tuple | list) else (files,)


def _saves_position(sampler: object, iterator: object) -> bool:
    return hasattr(sampler, "state_dict") or hasattr(iterator, "state_dict")


@functools.cache
def _warn_once(sampler: str, saves_position: bool) -> None:
    advice = "" if saves_position else "; if it may be run ahead, pass read_ahead=True"
    say(f"warning: the order of {sampler} cannot be seen ahead{advice}")


class _Hints:
    """One pass over a sampler. It sends the predicted order as prefetch hints while the real order agrees with it."""

    def __init__(self, index: Index, sampler: object, iterator: Iterator[Any], staged: "StagedSampler[Any]") -> None:
        self._sampler, self._iterator, self._paths = sampler, iterator, staged._stager_paths
        self._staged = type(staged)
        self._writer = HintWriter(index)
        self._hinted: deque[int] = deque()
        self._predicted: Iterator[int] | None = None
        self._started = False

    def next(self) -> Any:
        if not self._started and not self._staged._stager_observed:
            self._started = True
            with contextlib.suppress(Exception):
                self._predicted = predict_order(self._sampler, self._iterator)
            if self._predicted is None:
                self._warn()
        try:
            item = next(self._iterator)
        except StopIteration:
            self._close()
            raise
        if self._predicted is not None:
            try:
                self._follow(samples_in(item), self._predicted)
            except Exception:  # a hint is never worth a failed job
                self._close()
        return item

    def _follow(self, samples: list[int], predicted: Iterator[int]) -> None:
        hinted = self._hinted
        for sample in samples:
            if hinted and hinted[0] == sample:
                hinted.popleft()
            elif hinted or next(predicted, None) != sample:  # a subclass's own order, or a shared generator
                self._warn()
                self._close()
                return
        while len(hinted) <= LOOK_AHEAD - CHUNK and (chunk := list(itertools.islice(predicted, CHUNK))):
            self._writer.announce(_paths_of(self._paths, chunk))
            hinted.extend(chunk)
        self._writer.retry()

    def _warn(self) -> None:
        _warn_once(type(self._sampler).__name__, _saves_position(self._sampler, self._iterator))

    def _close(self) -> None:
        if self._predicted is not None:
            self._predicted = None
            with contextlib.suppress(Exception):
                self._writer.close(withdrawn=sum(1 for _ in _paths_of(self._paths, list(self._hinted))))
            self._hinted.clear()

    __del__ = _close  # the loop was left early


class _HintingIterator(Proxy):
    """A proxy, because StatefulDataLoader saves and restores the state of a sampler's iterator too."""

    __slots__ = ("_stager_hints",)
    _stager_hints: _Hints

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return self._stager_hints.next()

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return copy.copy, (self._stager_wrapped,)


class StagedSampler(Proxy, Generic[T]):
    """Passes for the sampler or batch sampler that it wraps, and changes neither its order nor any random stream.

    `paths[i]` is the file of sample `i`, or a tuple of its files. With `read_ahead` the sampler itself is run ahead,
    which suits one that has a generator to itself. PyTorch's own, and one with a `state_dict`, never are.
    """

    __slots__ = ()
    _stager_paths: Sequence[Any]
    _stager_read_ahead: bool
    _stager_observed = False  # set where stager.client.observer gives the hints in its place
    _stager_wrap: "functools.partial[StagedSampler[T]]"

    def __new__(cls, sampler: Iterable[T], paths: Sequence[Any], *, read_ahead: bool = False) -> "StagedSampler[T]":
        if isinstance(paths, str | bytes) or not hasattr(paths, "__getitem__"):
            raise StagerError(f"StagedSampler's paths are a {type(paths).__name__}", "give a list, in sample order")
        wrap = functools.partial(cls, paths=paths, read_ahead=read_ahead)
        if only_batches(sampler):
            # Lightning asks whether `type(sampler) is BatchSampler`, which no wrapper passes. It also replays
            # assignments on the batch sampler that it builds in this one's place, so this one goes through `vars`.
            inner = vars(sampler)["sampler"]
            vars(sampler)["sampler"] = wrap(inner._stager_wrapped if isinstance(inner, StagedSampler) else inner)
            return cast("StagedSampler[T]", sampler)
        kind: Callable[..., Iterable[T]] = type(sampler)
        proxy: StagedSampler[T] = make_proxy(
            cls,
            sampler,
            _stager_paths=paths,
            _stager_read_ahead=read_ahead,
            _stager_wrap=staticmethod(wrap),
            # Lightning builds a batch sampler anew by calling its type.
            __new__=lambda _, /, *arguments, **options: wrap(kind(*arguments, **options)),
        )
        return proxy

    def __iter__(self) -> Iterator[T]:
        # Not itself a generator: some samplers draw in `iter`, and DataLoader draws between that and the first item.
        sampler, paths = self._stager_wrapped, self._stager_paths
        iterator: Iterator[T] = iter(sampler)
        index = job_index()
        if index is None:
            return iterator
        if self._stager_read_ahead and not (is_known(sampler) or _saves_position(sampler, iterator)):
            return read_ahead(index, iterator, functools.partial(_paths_of, paths))
        proxy: Iterator[T] = make_proxy(_HintingIterator, iterator)
        object.__setattr__(proxy, "_stager_hints", _Hints(index, sampler, iterator, self))
        return proxy

    def __copy__(self) -> "StagedSampler[T]":
        return self._stager_wrap(copy.copy(self._stager_wrapped))

    def __deepcopy__(self, memo: dict[int, Any]) -> "StagedSampler[T]":
        return self._stager_wrap(copy.deepcopy(self._stager_wrapped, memo))

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return self._stager_wrap, (self._stager_wrapped,)
