"""The start-up list: what a job asked of shared storage that copies cannot spare it. See docs/formats.md."""

import contextlib
import os
import re
from typing import NamedTuple

from stager.history import STARTUP, History
from stager.store.bindings import STARTUP_LIST_LIMIT
from stager.util.errors import refuse_newer
from stager.util.paths import is_code, is_installed

VERSION = 1
LOOKED_UP, NOT_FOUND, LISTED, OPENED, OPENED_TO_UPDATE, LOADED, MADE = b"SNLOUXM"


class Use(NamedTuple):
    kind: int
    path: bytes


def _uses(text: bytes) -> list[Use]:
    """Each once. The last may have been cut short."""
    return [Use(line[0], line[1:]) for line in dict.fromkeys(text.split(b"\0")[:-1]) if line[1:2] == b"/"]


def save(history: History, recorded: str) -> None:
    """Keeps what the preload library listed, in place of an earlier run's list."""
    with contextlib.suppress(FileNotFoundError), open(recorded, "rb") as file:
        uses = _uses(file.read(STARTUP_LIST_LIMIT))
        made = {path for kind, path in uses if kind == MADE}
        uses = [use for use in uses if use.path not in made]
        found = {path for kind, path in uses if kind != NOT_FOUND}
        with history.new_file(STARTUP) as saved:
            saved.write(b"stager-startup %d\n" % VERSION)
            saved.writelines(b"%c%s\0" % use for use in uses if _is_worth_keeping(use, found))


def _is_worth_keeping(use: Use, found: set[bytes]) -> bool:
    """Data files are the plan's business. A client remembers that a name was absent, which would hide a file that
    another node is about to make, so only failed searches for code are repeated, and nothing that the run made."""
    if use.kind not in (OPENED, NOT_FOUND):
        return True
    return (is_code(use.path) or is_installed(use.path)) and (use.kind == OPENED or use.path not in found)


def load(history: History) -> list[Use]:
    path = os.path.join(history.folder, STARTUP)
    try:
        with open(path, "rb") as file:
            title, text = file.readline(64), file.read(STARTUP_LIST_LIMIT)
    except OSError:
        return []  # adding this run says why, if the history cannot be used
    if not (version := re.fullmatch(rb"stager-startup (\d{1,9})\n", title)):
        return []  # the next run writes it anew
    refuse_newer(path, "start-up list", int(version[1]), VERSION)
    return _uses(text)
