"""Errors meant for the user, and how names and commands are made safe to print."""

import contextlib
import os
import re
import sys

from stager.util.urls import censored, without_credentials


class StagerError(Exception):
    """One line that says what failed, on which file and why, and perhaps a hint on what to do."""

    exit_status = 1

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}; {self.hint}" if self.hint else self.message


class UsageError(StagerError):
    exit_status = 2


class CredentialError(UsageError, ValueError):
    """A URL holds a password or a token, and so must not be stored."""


class NewerFormatError(StagerError):
    """A later stager wrote this file. Unlike a damaged file, it must not be replaced."""


def refuse_newer(path: object, what: str, version: int, newest: int, hint: str = "upgrade stager") -> None:
    if version > newest:
        raise NewerFormatError(f"{path}: the {what} has version {version}, and this stager reads up to {newest}", hint)


def refuse_credentials(name: str) -> None:
    """Raise CredentialError for a URL with a password or a token. Called before a name is stored."""
    if shown := censored(name):
        raise CredentialError(
            f"{shown}: a URL with a password or a query is refused, since plans are written down",
            "put credentials in the store's or fsspec's own settings",
        )


def printable(text: str | bytes | os.PathLike[str]) -> str:
    """Spell out control characters and stray bytes, so that a name cannot steer a terminal or break a line."""
    decoded = without_credentials(os.fsencode(text).decode(errors="backslashreplace"))
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in decoded)


def without_values(command: str) -> str:
    """The program, its script and the names of its options. Any other word could be a token or a password."""
    program, *words = command.split() or [""]
    for place, word in enumerate(words):
        if not re.fullmatch(r"--[a-z][a-z_.-]*|-[A-Za-z]|[\w./-]+\.(py|sh|pl|jl|R)", word):
            words[place] = option[0] + "***" if (option := re.match(r"--[a-z][a-z_.-]*=", word)) else "***"
    return re.sub(r"(?<=\*\*\*)( \*\*\*)+", "", " ".join([program, *words]))


def describe(error: BaseException) -> str:
    return without_credentials(_describe(error))


def _describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        named = isinstance(error.filename, str | bytes | os.PathLike)
        return f"{os.fsdecode(error.filename)}: {error.strerror}" if named else error.strerror
    return str(error) if isinstance(error, StagerError) else f"{type(error).__name__}: {error}"


def unstaged_warning(error: BaseException) -> str:
    return f"warning: {describe(error)}; the job reads from the source"


def say(message: str) -> None:
    """Print one line to standard error. If that fails, the line is dropped."""
    with contextlib.suppress(OSError):
        sys.stderr.write(f"stager: {printable(message)}\n")
        sys.stderr.flush()
