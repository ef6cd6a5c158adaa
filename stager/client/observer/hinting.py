"""The prefetch hints of one DataLoader iterator: each batch as it is drawn, and the rest of the order once found."""

import contextlib
import functools
import itertools
import os
from collections import deque
from collections.abc import Iterator
from typing import Any

from stager.client.observer import learning
from stager.client.observer.order import ENOUGH_SAMPLES, find_order
from stager.client.observer.patterns import path_of
from stager.client.observer.values import ABSENT, attributes, class_name, indices, locate
from stager.store.hint_queue import CHUNK, LOOK_AHEAD, HintWriter
from stager.store.index import Index

_RECENT_BATCHES = 256
_PROVEN_SAMPLES = 64
_DEEPEST_NESTING = 8

_attach = functools.cache(Index)


def _staged_sampler(sampler: Any) -> tuple[Any, bool]:
    """The class of a StagedSampler inside `sampler`, and whether Accelerate shares its order out among ranks."""
    is_shared = False
    for _ in range(_DEEPEST_NESTING):
        if "_stager_paths" in vars(type(sampler)):
            return type(sampler), is_shared
        inner = attributes(sampler)
        is_shared |= class_name(sampler) == "BatchSamplerShard" and inner.get("num_processes") != 1
        sampler = inner.get("batch_sampler", inner.get("sampler"))
    return None, False


class LoaderHints:
    """It keeps neither the iterator nor the data set alive, since their ends stop workers and run the user's code."""

    def __init__(self, iterator: Any) -> None:
        self._process = os.getpid()
        self._writer = HintWriter(_attach(learning.job_folder()))
        self._message = learning.message_path(self._process, iterator._base_seed)
        self._awaits_worker = iterator._num_workers > 0
        self._patterns: learning.Patterns = {}
        self._recent: deque[list[int]] = deque(maxlen=_RECENT_BATCHES)
        self._predicted: Iterator[int] | None = None
        self._ahead: deque[tuple[int, int]] = deque()  # hinted and not yet drawn: a sample, and its number of files
        self._confirmed = self._unforeseen = 0
        self._told: Any = None
        self._stands_by = False
        staged, is_shared = _staged_sampler(iterator._index_sampler)
        if staged is not None and is_shared and not staged._stager_read_ahead:
            staged._stager_observed = True  # it would name every rank's files
            self._told = staged._stager_paths
        elif staged is not None:
            self._stands_by = True

    def drawn(self, iterator: Any, batch: Any) -> None:
        if self._stands_by or not (samples := indices(batch)):
            return
        dataset = iterator._dataset
        self._recent.append(samples)
        if self._awaits_worker:
            self._awaits_worker = not learning.receive(dataset, self._message)
        if self._told is None and (patterns := learning.patterns_of(dataset)) != self._patterns:
            self._forget_order()
            self._patterns, self._unforeseen = patterns, 0
            queued = list(self._recent)[-1 - getattr(iterator, "_tasks_outstanding", 0) :]
            samples = list(itertools.chain.from_iterable(queued))
        if self._patterns or self._told is not None:
            self._announce(dataset, self._unhinted(samples))
            if self._predicted is None:
                self._look_for_order(iterator)
            self._look_ahead(dataset, len(samples))
        self._writer.retry()

    def ended(self, iterator: Any) -> None:
        """With persistent workers, the same iterator serves the next epoch."""
        self._forget_order()
        self._recent.clear()
        self._unforeseen = 0
        self._awaits_worker = iterator._num_workers > 0

    def _unhinted(self, samples: list[int]) -> list[int]:
        for place, sample in enumerate(samples):
            if not self._ahead or self._ahead[0][0] != sample:
                self._forget_order()
                return samples[place:]
            self._ahead.popleft()
            self._confirmed += 1
        return []

    def _look_for_order(self, iterator: Any) -> None:
        """Ever more rarely, while the order is not to be found."""
        self._unforeseen += 1
        if self._unforeseen > 4 and self._unforeseen & (self._unforeseen - 1):
            return
        batches: list[list[int]] = []
        for batch in reversed(self._recent):
            batches.insert(0, batch)
            if len(batches) > 1 and sum(map(len, batches)) >= ENOUGH_SAMPLES:
                self._predicted = find_order(iterator._sampler_iter, iterator._dataset, batches)
                return

    def _look_ahead(self, dataset: Any, batch_size: int) -> None:
        """A little at each batch, since the job waits meanwhile."""
        if self._predicted is not None and len(self._ahead) <= max(LOOK_AHEAD - CHUNK, batch_size):
            try:
                samples = list(itertools.islice(self._predicted, CHUNK + 2 * batch_size))
                self._ahead += self._announce(dataset, samples)
            except ABSENT:  # what was found is not the order after all
                self._forget_order()

    def _files(self, dataset: Any, index: int) -> list[Any]:
        if self._told is not None:
            files = self._told[index]
            return list(files) if isinstance(files, (tuple, list)) else [files]
        sample = locate(dataset, index)
        return [path for each in self._patterns.get(class_name(sample[0]), ()) if (path := path_of(each, sample))]

    def _announce(self, dataset: Any, samples: list[int]) -> list[tuple[int, int]]:
        files = [self._files(dataset, sample) for sample in samples]
        if any(files):
            self._writer.announce(itertools.chain.from_iterable(files))
        return [(sample, len(files[place])) for place, sample in enumerate(samples)]

    def _forget_order(self) -> None:
        self._writer.cancel(sum(count for _, count in self._ahead))
        self._ahead.clear()
        if self._confirmed >= _PROVEN_SAMPLES:
            self._unforeseen = 0
        self._predicted, self._confirmed = None, 0

    def __del__(self) -> None:
        with contextlib.suppress(Exception):
            if os.getpid() == self._process:
                self._writer.close(withdrawn=sum(count for _, count in self._ahead))
                os.unlink(self._message)
