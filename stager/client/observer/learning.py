"""Learning a data set's patterns from its first batch of each epoch, in the process that loads that batch.

The preload library lists the opens, so those of C libraries count too. A worker leaves the patterns in the job's
folder for the process that draws the indices.
"""

import contextlib
import ctypes
import marshal
import multiprocessing
import os
import sys
import weakref
from typing import Any

from stager.client.observer.fields import Sample
from stager.client.observer.patterns import Pattern, find_patterns
from stager.client.observer.values import class_name, indices, locate

Patterns = dict[str, list[Pattern]]  # by the class of the data set, since a ConcatDataset may mix several

_ENOUGH_SAMPLES, _FEWEST_OF_A_CLASS, _MOST_SAMPLES = 8, 4, 1024
_REMEMBERED_DATASETS = 64
_WATCH = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_bool)
_CUT_SHORT = "..."  # ends the list where the library had no space for more

# By `id`, so that no data set is kept alive. What is out of date is replaced after the next first batch.
_learned: dict[int, Patterns] = {}


def job_folder() -> str:
    folder = os.environ["STAGER_JOB"]
    if os.lstat(folder).st_uid != os.geteuid():
        raise PermissionError(folder)
    return folder


def message_path(loader_process: int | None, base_seed: int) -> str:
    """A loader's iterator and its workers share a seed, and nothing else that names them."""
    return f"{job_folder()}/queue/patterns-{loader_process}-{base_seed}"


def patterns_of(dataset: Any) -> Patterns:
    return _learned.get(id(dataset), {})


def _remember(dataset: Any, patterns: Patterns) -> None:
    if _learned.pop(id(dataset), None) is None:
        with contextlib.suppress(TypeError):  # a list has no weak references
            weakref.finalize(dataset, _learned.pop, id(dataset), None).atexit = False
    _learned[id(dataset)] = patterns
    if len(_learned) > _REMEMBERED_DATASETS:
        del _learned[next(iter(_learned))]


def receive(dataset: Any, message: str) -> bool:
    """False if the worker has not written yet."""
    try:
        with open(message, "rb") as file:
            _remember(dataset, marshal.load(file))
    except FileNotFoundError:
        return False
    os.unlink(message)
    return True


def _send(patterns: Patterns, message: str) -> None:
    draft = f"{message}.new"
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o600), "wb") as file:
            marshal.dump(patterns, file)
        os.rename(draft, message)
    except OSError:
        with contextlib.suppress(OSError):
            os.unlink(draft)


class FirstFetches:
    def __init__(self, dataset: Any, watch_address: int) -> None:
        self._watch = _WATCH(watch_address)
        self._indices: list[int] = []
        self._opened: set[str] = set()
        self._message = None
        self._done = False
        worker, parent = sys.modules["torch.utils.data"].get_worker_info(), multiprocessing.parent_process()
        if worker is not None and parent is not None and worker.dataset is dataset:
            self._done = worker.id != 0
            self._message = message_path(parent.pid, worker.seed)

    def fetching(self, fetcher: Any, batch: Any) -> None:
        if not self._done:
            self._indices += indices(batch)
            self._watch(True)

    def fetched(self, fetcher: Any) -> None:
        if self._done:
            return
        self._opened.update(os.fsdecode(self._watch(False)).split("\n"))
        if len(self._indices) >= _ENOUGH_SAMPLES:
            self._done = True
            patterns = self._infer(fetcher.dataset)
            self._opened.clear()
            if self._message:
                _send(patterns, self._message)
            else:
                _remember(fetcher.dataset, patterns)

    def _infer(self, dataset: Any) -> Patterns:
        opened = self._opened - {"", _CUT_SHORT}
        by_class: dict[str, list[Sample]] = {}
        for index in self._indices[: _ENOUGH_SAMPLES if _CUT_SHORT in self._opened else _MOST_SAMPLES]:
            sample = locate(dataset, index)
            by_class.setdefault(class_name(sample[0]), []).append(sample)
        return {
            name: patterns
            for name, samples in by_class.items()
            if len(opened) > 1 and len(samples) >= _FEWEST_OF_A_CLASS and (patterns := find_patterns(samples, opened))
        }
