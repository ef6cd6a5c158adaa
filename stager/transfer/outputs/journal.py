"""What the destination holds on a job's account, so that any later process can take the drain over."""

import contextlib
import json
import os
from collections.abc import Iterable, Mapping

from stager.transfer.outputs.snapshot import Item, Snapshot


class Journal:
    """Each line maps names to the item that was delivered there, or to null once it was removed."""

    def __init__(self, path: str) -> None:
        self._path = path
        self.known: Snapshot = {}
        self._entries, self._stamp = 0, (0, 0)

    def _stamp_now(self) -> tuple[int, int]:
        with open(self._path, "rb") as file:  # an open, unlike a stat, makes NFS ask its server
            return (status := os.fstat(file.fileno())).st_ino, status.st_size

    def catch_up(self) -> bool:
        """Whether another process had written to it."""
        if (stamp := self._stamp_now()) == self._stamp:
            return False
        self.known, self._entries, self._stamp = {}, 0, stamp
        with open(self._path) as file:
            for line in file:
                with contextlib.suppress(ValueError):  # a line that a kill cut short was never acted on
                    self._apply({name: fields and Item(*fields) for name, fields in json.loads(line).items()})
        return True

    def _apply(self, changes: Mapping[str, Item | None]) -> None:
        self._entries += len(changes)
        for name, item in changes.items():
            if item:
                self.known[name] = item
            else:
                self.known.pop(name, None)

    def begin(self, items: Snapshot) -> None:
        with open(f"{self._path}.new", "w") as file:
            file.write(json.dumps(items))
        os.rename(f"{self._path}.new", self._path)
        self.known, self._entries, self._stamp = items, len(items), self._stamp_now()

    def note(self, changes: Mapping[str, Item | None]) -> None:
        if changes:
            self._apply(changes)
            # Draining is what frees a full disk. Without the line, a later drain repeats work or sets a file aside.
            with contextlib.suppress(OSError), open(self._path, "r+") as file:
                file.seek(0, os.SEEK_END)
                file.write(f"\n{json.dumps(changes)}\n")
            self._stamp = self._stamp_now()
        if self._entries > 8 * len(self.known) + 10_000:
            with contextlib.suppress(OSError):
                self.begin(self.known)

    def expect(self, times: Iterable[tuple[str, int]]) -> None:
        """Call before these names are put at the destination. An item without a mode matches no local one."""
        self.note({name: Item(0, mtime_ns=max(ns, self.known.get(name, Item(0)).mtime_ns)) for name, ns in times})
