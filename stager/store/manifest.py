"""The plan as text: which files to copy, in which order. See docs/formats.md."""

import codecs
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO, NamedTuple

from stager.util.atomic import replacing
from stager.util.audience import EVERYONE
from stager.util.errors import CredentialError, StagerError, printable, refuse_newer
from stager.util.limits import MAX_LINE
from stager.util.lines import numbered_lines
from stager.util.paths import absolute, at_home, common_folder, is_url
from stager.util.units import parse_size

VERSION = 1
MAGIC = b"stager-manifest"

_ENTRIES_PER_ROOT = 65536
_ESCAPE = re.compile(rb"\\(?:x([0-9A-Fa-f]{2})|(\\))?")
_ORDINARY = re.compile(rb"[\w.][\w./=+-]*")
_UNIT_APART = re.compile(rb"(?i)([kmgtp]i?b|bytes?)[ \t]")
_PLAIN = re.compile(rb"(?![ ~])[ -\[\]-~]*(?<! )")


class Entry(NamedTuple):
    path: bytes  # absolute and normalised, or a URL
    size: int | None  # only a hint


def is_manifest(path: str) -> bool:
    """Of any version."""
    with open(path, "rb") as file:
        return _first_words(iter(file.read(MAX_LINE).splitlines()))[:1] == [MAGIC]


def read_manifest(path: str | os.PathLike[str]) -> Iterator[Entry]:
    """The entries in copy order. The file is opened, and its version checked, before this returns."""
    entries = _read(os.path.expanduser(path))
    next(entries)
    return entries


def write_manifest(
    path: str | os.PathLike[str], entries: Iterable[Entry], comment: str = "", audience: int = EVERYONE
) -> None:
    """Readers see the old manifest or the whole new one."""
    if os.path.exists(path) and not os.path.isfile(path):  # such as /dev/stdout, which must not be replaced
        with open(path, "wb") as file:
            _write(file, entries, comment)
        return
    with replacing(path, "manifest", audience) as file:
        _write(file, entries, comment)


def _write(file: BinaryIO, entries: Iterable[Entry], comment: str) -> None:
    file.write(b"%s %d\n" % (MAGIC, VERSION))
    file.writelines(f"# {printable(line)}\n".encode() for line in comment.splitlines())
    remaining, root = iter(entries), b""
    while batch := list(itertools.islice(remaining, _ENTRIES_PER_ROOT)):
        common = common_folder([entry.path for entry in batch])
        if common != root and common:
            root = common
            file.write(b"root %s\n" % _escape(root))
        lines, skipped = [], len(common)
        for path, size in batch:
            name = path[skipped:]
            if not _ORDINARY.fullmatch(name):
                # The key of an object may be empty after the root, or look like a path or URL of its own.
                name = _escape(name if name and not name.startswith(b"/") and not is_url(name) else path)
            lines.append(b"- %s\n" % name if size is None else b"%d %s\n" % (size, name))
        file.write(b"".join(lines))


def _read(path: str) -> Iterator[Entry]:
    try:
        file = open(path, "rb")  # noqa: SIM115
    except OSError as error:
        raise StagerError(f"{path}: cannot read the manifest: {error.strerror}") from None
    with file:
        lines = numbered_lines(file)
        _check_version(path, (line for _, line in lines))
        yield Entry(b"", None)  # read_manifest takes this one
        root = folder = os.path.dirname(os.fsencode(os.path.abspath(path)))
        for number, line in lines:
            try:
                if len(line) == MAX_LINE:
                    raise ValueError(f"the line is longer than {MAX_LINE:,} bytes")
                line = line.strip()
                if not line or line.startswith(b"#"):
                    continue
                word, *rest = line.split(None, 1)
                if rest and word.isdigit() and len(word) < 19 and not _UNIT_APART.match(rest[0]):
                    yield Entry(absolute(_unescape(rest[0]), root), int(word))
                elif rest and word.lower() == b"root":
                    root = absolute(_unescape(rest[0]), folder)
                elif not rest or b"/" in word:
                    yield Entry(absolute(_unescape(line), root), None)
                else:
                    yield Entry(absolute(_unescape(rest[0]), root), _typed_size(word, rest[0]))
            except ValueError as error:
                hint = "" if isinstance(error, CredentialError) else "a line is `SIZE NAME` or `root FOLDER`"
                raise StagerError(f"{path}, line {number}: {error}", hint) from None


def _typed_size(word: bytes, rest: bytes) -> int | None:
    if word[-1:].isdigit() and (apart := _UNIT_APART.match(rest)):
        number, unit = printable(word), apart[1].decode()
        raise ValueError(rf"write the size as {number}{unit}, or {unit}\x20 if the name starts with '{unit} '")
    return None if word == b"-" else parse_size(printable(word))


def _first_words(lines: Iterator[bytes]) -> list[bytes]:
    stripped = (line.removeprefix(codecs.BOM_UTF8).strip() for line in lines)
    return next((line for line in stripped if line and not line.startswith(b"#")), b"").lower().split()


def _check_version(path: str, lines: Iterator[bytes]) -> None:
    words = _first_words(lines)
    if len(words) != 2 or words[0] != MAGIC or not words[1].isdigit() or len(words[1]) > 9:
        raise StagerError(
            f"{path}: not a manifest, which is UTF-8 text that starts with `{MAGIC.decode()} {VERSION}`",
            "make one with `stager plan SOURCE -o MANIFEST`",
        )
    refuse_newer(path, "manifest", int(words[1]), VERSION, "upgrade stager, or plan again")


def _escape(name: bytes) -> bytes:
    unit = _UNIT_APART.match(name)
    if not unit and _PLAIN.fullmatch(name):
        return name
    text = name.decode(errors="surrogateescape")
    blank_places = 0, len(text) - 1, unit and len(unit[1])
    return b"".join(
        _escape_character(char, misread=(char == " " and place in blank_places) or (char == "~" and place == 0))
        for place, char in enumerate(text)
    )


def _escape_character(char: str, misread: bool) -> bytes:
    raw = char.encode(errors="surrogateescape")
    if char == "\\":
        return raw * 2
    return raw if char.isprintable() and not misread else b"".join(b"\\x%02x" % byte for byte in raw)


def _unescape(name: bytes) -> bytes:
    has_tilde = name.startswith(b"~")
    name = _ESCAPE.sub(_unescape_byte, name)
    if 0 in name:
        raise ValueError("a name cannot hold a NUL byte")
    return at_home(name) if has_tilde else name


def _unescape_byte(match: re.Match[bytes]) -> bytes:
    if not match.lastindex:
        raise ValueError(r"a backslash starts `\\` or `\xNN`")
    return match[2] or bytes([int(match[1], 16)])
