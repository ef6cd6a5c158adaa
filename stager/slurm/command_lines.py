"""Whether a batch script contains the command line that a Darshan log holds."""

import os
import re

_VARIABLE = re.compile(r"\$\{[^}]*\}|\$\([^)]*\)|\$\w+|\$[@*]|^~(?=/)")
_WORD = re.compile(rf"(?:{_VARIABLE.pattern}|[^\s;|&<>()])+")
_INTERPRETER = re.compile(r"python[\d.]*|(ba|z|da)?sh|perl|Rscript|julia")


def script_contains(script: str, command: str) -> bool:
    """A shell variable in the script stands for any one word, as long as the program or its script is spelt out."""
    words = _words(command)
    if not words:
        return False
    starts = [words]
    if _INTERPRETER.fullmatch(os.path.basename(words[0])) and words[1:] and not words[1].startswith("-"):
        starts.append(words[1:])  # `./train.py` is logged with the interpreter of its first line
    lines = [_words(line) for line in re.sub(r"\\\r?\n", " ", script).splitlines()]
    return any(
        _same(line[start : start + len(wanted)], wanted)
        for wanted in starts
        for line in lines
        for start in range(len(line) - len(wanted) + 1)
    )


def _words(line: str) -> list[str]:
    return _WORD.findall(re.sub("[\"']", "", line))


def _program(word: str) -> str:
    """srun and the shell turn a program's name into its path, and `python` into `python3.11`."""
    return re.sub(r"^python[\d.]*$", "python", os.path.basename(word))


def _same(typed: list[str], logged: list[str]) -> bool:
    pairs = [(_program(typed[0]), _program(logged[0])), *zip(typed[1:], logged[1:], strict=True)]
    distinctive = [pair for pair in pairs if not (_INTERPRETER.fullmatch(pair[1]) or pair[1].startswith("-"))]
    if not distinctive or _VARIABLE.search(os.path.basename(distinctive[0][0])):
        return False
    return all(re.fullmatch(".*".join(map(re.escape, _VARIABLE.split(word))), other) for word, other in pairs)
