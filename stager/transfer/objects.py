"""Sends the copier's tasks for URLs to the fetcher, and all others to the native threads."""

from collections.abc import Sequence
from typing import Any, cast

from stager.store.bindings import Task
from stager.store.index import Index
from stager.transfer.engine import Engine


def with_objects(engine: Engine, index: Index) -> Engine:
    """A plan without URLs pays nothing."""
    return cast(Engine, _Router(engine, index)) if index.has_objects() else engine


class _Router:
    def __init__(self, engine: Engine, index: Index) -> None:
        from stager.transfer.downloads import Fetcher

        self._files, self._index = engine, index
        self._objects = Fetcher(index, engine.meter)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._files, name)

    @property
    def outstanding(self) -> int:
        return self._files.outstanding + self._objects.outstanding

    @property
    def tunable(self) -> bool:
        """The interpreter limits the fetcher, which the tuner would take for a source that serves one at a time."""
        return not self._objects.outstanding

    def submit(self, tasks: Sequence[Task], concurrency: int) -> None:
        files: list[Task] = []
        objects: list[Task] = []
        for task in tasks:
            (files if self._index.source_path(task.number).startswith(b"/") else objects).append(task)
        self._files.submit(files, concurrency)
        self._objects.submit(objects, concurrency)

    def collect(self) -> list[tuple[int, int]]:
        return self._files.collect() + self._objects.collect()

    def close(self) -> None:
        self._objects.close()
        self._files.close()
