"""The hidden copies of one pass of the drain, and the order in which they get their names."""

import itertools
import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from concurrent.futures import Future

from stager.transfer.outputs.copying import Superseded
from stager.transfer.outputs.snapshot import Snapshot
from stager.transfer.outputs.tree import remove_tree, with_ending

Unit = list[str]  # what one rename brings: a new folder and all in it, or else one item


class Drafts:
    """`cut` names the files whose writer was killed, and `logs` those that are copied as far as they go."""

    def __init__(self, root: str, items: Snapshot, cut: Collection[str], logs: Collection[str]) -> None:
        self.items, self.cut, self.logs = items, cut, logs
        self.paths: dict[str, str] = {}
        self.children: dict[str, list[str]] = defaultdict(list)
        self.checksums: dict[str, Future[int | None]] = {}  # None for a file that is left out
        self._names_of_file: dict[tuple[int, str], list[str]] = defaultdict(list)
        remove_tree(root)
        os.makedirs(root, 0o700, exist_ok=True)
        unit_of, units = dict[str, str](), defaultdict[str, Unit](list)
        for number, (name, item) in enumerate(items.items()):
            parent = os.path.dirname(name)
            unit_of[name] = unit_of.get(parent, name)
            units[unit_of[name]].append(name)
            self.children[parent].append(name)
            is_inside = parent in items
            base = os.path.basename(self.goal(name))
            self.paths[name] = f"{self.paths[parent]}/{base}" if is_inside else f"{root}/{number}"
            if item.is_folder:
                os.mkdir(self.paths[name])
        self._units = sorted(units.values(), key=lambda unit: max(items[name].ctime_ns for name in unit))
        self.contents = [name for unit in self._units for name in unit if not items[name].is_folder]

    def goal(self, name: str) -> str:
        goal = with_ending(name, ".interrupted") if name in self.cut else name
        while goal != name and goal in self.items:
            goal += "+"
        return goal

    def hard_links(self, name: str) -> list[str]:
        """The names of the same file, as far as their drafts have been begun."""
        return self._names_of_file[self.items[name].inode, self.items[name].target]

    def batches(self) -> Iterator[list[Unit]]:
        """A new folder arrives as soon as it is copied. Other files wait for one another, since those that a job saves
        over their old versions belong together."""
        start = 0
        for end, unit in enumerate(self._units, 1):
            if self.items[unit[0]].is_folder or end == len(self._units):
                yield self._units[start:end]
                start = end

    def await_whole(self, batch: list[Unit]) -> list[Unit]:
        """The units before the first that the job has changed again."""
        return list(itertools.takewhile(self._is_whole, batch))

    def _is_whole(self, unit: Unit) -> bool:
        try:
            for name in (name for name in unit if name in self.checksums):
                self.checksums[name].result()
                if (links := self.hard_links(name))[0] == name:  # the others link to a draft that is about to move
                    for link in links:
                        self.checksums[link].exception()
        except Superseded:
            return False
        return True

    def is_left_out(self, name: str) -> bool:
        return name in self.checksums and self.checksums[name].result() is None
