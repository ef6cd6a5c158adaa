"""Writes a list of calls in each trace format, as the tracers would. The tests check these against real traces."""

import gzip
import hashlib
import os
import struct
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

START = 1_800_000_000  # seconds since 1970
FUNCTIONS = ["open", "close", "read", "write", "pread", "pwrite", "lseek", "fsync", "rename", "H5Fopen"]


class Call(NamedTuple):
    """Begins `10 * n` µs into the run if it is its rank's nth, and takes 5 µs."""

    function: str
    path: str
    count: int = 0  # bytes, or open's flags, or lseek's whence
    offset: int = 0
    target: str = ""  # of a rename


Ranks = Sequence[Iterable[Call]]


def _arguments(call: Call, file: object) -> str:
    function, path, count, offset, target = call
    if function in ("pread", "pwrite"):
        return f"{file} %p {count} {offset}"
    if function in ("read", "write"):
        return f"{file} %p {count}"
    if function == "lseek":
        return f"{file} {offset} {count}"
    if function in ("open", "rename"):
        return f"{path.replace(' ', '_')} {target.replace(' ', '_') or count}"
    return str(file)


def _describe(folder: Path, version: str, header: bytes) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "VERSION").write_text(version)
    (folder / "recorder.mt").write_bytes(header + "".join(f"{name}\n" for name in FUNCTIONS).encode())


def grammar(rules: dict[int, Sequence[tuple[int, int]]]) -> bytes:
    pairs = [pair for rule, body in rules.items() for pair in ((rule, len(body)), *body)]
    return struct.pack("<i", len(rules)) + np.array(pairs, "<i4").tobytes()


def recorder_2_5(folder: Path, ranks: Ranks, start: float = START) -> None:
    """The grammar is one rule that lists every call, which is its largest form."""
    _describe(folder, "2.5.0", struct.pack("<i4xddiii4x", len(ranks), start, 1e-7, 0, 0, 0))
    for rank, calls in enumerate(ranks):
        numbers: dict[Call, int] = {}
        order = [(numbers.setdefault(call, len(numbers)), 1) for call in calls]
        with open(folder / f"{rank}.cst", "wb") as file:
            file.write(struct.pack("<i", len(numbers)))
            for call, number in numbers.items():
                text = os.fsencode(_arguments(call, call.path.replace(" ", "_"))) + b" "
                key = (FUNCTIONS.index(call.function), 0, text.count(b" "), len(text))
                file.write(struct.pack("<4i8x3Bi", number, rank, 15 + len(text), 1, *key) + text)
        (folder / f"{rank}.cfg").write_bytes(grammar({-1: order}))
        (folder / f"{rank}.ts").write_bytes(struct.pack("<2I", 100, 150) * len(order))


def recorder_2_2(folder: Path, ranks: Ranks, start: float = START) -> None:
    _describe(folder, "2.2.1", struct.pack("<diii4x", 1e-6, len(ranks), 2, 3))
    for rank, calls in enumerate(ranks):
        descriptors: dict[str, int] = {}
        last, earlier, number = "", [], 0
        with open(folder / f"{rank}.itf", "wb") as file:
            for number, call in enumerate(calls, 1):
                descriptor = descriptors.setdefault(call.path, len(descriptors) + 3)
                words = all_words = _arguments(call, descriptor).split(" ")
                status, function = 0, FUNCTIONS.index(call.function)
                if call.function == last:
                    changed = [place for place, word in enumerate(words) if word != earlier[place]]
                    status, function = 128 + sum(1 << place for place in changed), 0
                    words = [words[place] for place in changed]
                last, earlier, result = call.function, all_words, descriptor * (call.function == "open")
                head = struct.pack("<B3iB", status, 10 * number, 10 * number + 5, result, function)
                file.write(head + os.fsencode(" ".join(["", *words])) + b"\n")
        (folder / f"{rank}.mt").write_bytes(struct.pack("<2d2i1040x", start, start + 1, 0, number))


def recorder_text(folder: Path, ranks: Ranks, start: float = START) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for rank, calls in enumerate(ranks):
        with open(folder / f"{rank}.txt", "w", errors="surrogateescape") as file:
            for number, call in enumerate(calls, 1):
                words = _arguments(call, call.path.replace(" ", "_"))
                file.write(f"{number / 1e5:.7f} {(number + 0.5) / 1e5:.7f} {call.function} 0 0 ( {words} )\n")


def dftracer(folder: Path, ranks: Ranks, start: float = START) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for rank, calls in enumerate(ranks):
        with gzip.open(folder / f"trace-{rank}-of-{len(ranks)}.pfw.gz", "wt", 1, errors="surrogateescape") as file:
            file.writelines(_events(1000 + rank, calls, int(start * 1e6)))


def _events(pid: int, calls: Iterable[Call], start: int) -> Iterable[str]:
    hashes: dict[str, str] = {}
    host, ids = '"args":{"hhash":"6882804a826580cd"', f'"pid":{pid},"tid":{pid}'
    for number, (function, path, count, offset, target) in enumerate(calls, 1):
        for name in (path, target):
            if name and name not in hashes:
                hashes[name] = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
                named = f'"name":"{name}","value":"{hashes[name]}"'
                yield f'{{"name":"FH","cat":"dftracer","type":1,{ids},"ph":4,{host},{named}}}}}\n'
        if function in ("pread", "pwrite", "read", "write"):
            args = f'"ret":{count},' + f'"offset":{offset},' * (function[0] == "p") + f'"count":{count},'
        elif function == "lseek":
            args = f'"whence":{count},"offset":{offset},'
        else:
            args = f'"newpath_hash":"{hashes[target]}",' if target else f'"flags":{count},' * (function == "open")
        head = f'"id":{number},"name":"{function}","cat":"POSIX","type":3,{ids},"ts":{start + 10 * number},"dur":5'
        yield f'{{{head},"ph":1,{host},{args}"fhash":"{hashes[path]}"}}}}\n'


WRITERS: dict[str, Callable[..., None]] = {
    "Recorder 2.5": recorder_2_5,
    "Recorder 2.2": recorder_2_2,
    "Recorder text": recorder_text,
    "DFTracer": dftracer,
}
