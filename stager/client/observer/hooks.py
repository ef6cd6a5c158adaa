"""The two places at which a DataLoader is watched: where it draws a batch's indices, and where it loads them.

The rest of the observer is imported at the first batch, so a Python that only imports PyTorch hardly pays for it.
"""

import contextlib
import functools
import sys
import traceback
import weakref
from typing import Any

_MAP_STYLE = 0  # torch.utils.data._DatasetKind.Map


def _is_from_signal_handler(error: Exception) -> bool:
    """Such an error is the job's own, wherever it arrives. A handler is known by being given its caller's frame."""
    # Not the frame that caught it: its f_locals would hold the error in a cycle, and with it the job's iterator.
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)][1:]
    return any(
        argument is frame.f_back
        for frame in frames
        if frame.f_back is not None
        for value in frame.f_locals.values()
        for argument in (value if type(value) is tuple else (value,))
    )


class _Observers:
    """One observer for each of the job's objects, kept beside it. One that has failed is never called again."""

    def __init__(self, make: Any) -> None:
        self._make = make
        self._all: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def tell(self, subject: Any, event: str | None, *arguments: Any) -> None:
        try:
            if subject not in self._all:
                self._all[subject] = None
                self._all[subject] = self._make(subject)
            if event and (observer := self._all[subject]) is not None:
                getattr(observer, event)(subject, *arguments)
        except Exception as error:
            with contextlib.suppress(Exception):
                self._all[subject] = None
            if _is_from_signal_handler(error):
                raise


def _watch_draws(iterator_class: Any) -> None:
    def make(iterator: Any) -> Any:
        if iterator._dataset_kind != _MAP_STYLE:
            return None
        from stager.client.observer.hinting import LoaderHints

        return LoaderHints(iterator)

    observers, draw = _Observers(make), iterator_class._next_index

    @functools.wraps(draw)
    def _next_index(self: Any) -> Any:
        observers.tell(self, None)  # before the first draw, at which a StagedSampler starts its own hints
        try:
            batch = draw(self)
        except StopIteration:
            observers.tell(self, "ended")
            raise
        observers.tell(self, "drawn", batch)
        return batch

    iterator_class._next_index = _next_index


def _watch_fetches(fetcher_class: Any, watch_address: int) -> None:
    def make(fetcher: Any) -> Any:
        from stager.client.observer.learning import FirstFetches

        return FirstFetches(fetcher.dataset, watch_address)

    observers, load = _Observers(make), fetcher_class.fetch

    @functools.wraps(load)
    def fetch(self: Any, possibly_batched_index: Any) -> Any:
        observers.tell(self, "fetching", possibly_batched_index)
        try:
            return load(self, possibly_batched_index)
        finally:
            observers.tell(self, "fetched")

    fetcher_class.fetch = fetch


def install(watch_address: int) -> None:
    _watch_fetches(sys.modules["torch.utils.data._utils.fetch"]._MapDatasetFetcher, watch_address)
    _watch_draws(sys.modules["torch.utils.data.dataloader"]._BaseDataLoaderIter)
