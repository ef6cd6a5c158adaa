"""Runs a module's cases, each in its own folder, and prints what they saw and how many copies they came across."""

import ctypes
import errno
import importlib
import json
import os
import sys

CONTENT = b"".join(b"line %04d\n" % number for number in range(1000))
MODIFIED = 1_500_000_000_123_456_789
AT_FDCWD, AT_SYMLINK_NOFOLLOW, AT_SYMLINK_FOLLOW, AT_EMPTY_PATH = -100, 0x100, 0x400, 0x1000

libc = ctypes.CDLL(None, use_errno=True)
copies_seen = []


def of(module):
    """A module's cases are its public functions, and whatever it lists in MATRIX."""
    own = {
        name: value
        for name, value in vars(module).items()
        if callable(value) and value.__module__ == module.__name__ and not name.startswith("_")
    }
    return own | getattr(module, "MATRIX", {})


def furnish(folder):
    """Returns the names to plan. `hard` and `soft` are links to `a` that the plan does not know."""
    (folder / "sub").mkdir(parents=True)
    for name, content in {"a": CONTENT, "b": CONTENT.upper(), "sub/c": CONTENT[::-1], "target": b"target"}.items():
        (folder / name).write_bytes(content)
        (folder / name).chmod(0o664)
        os.utime(folder / name, ns=(MODIFIED, MODIFIED))
    os.link(folder / "a", folder / "hard")
    (folder / "soft").symlink_to("a")
    (folder / "planned-link").symlink_to("target")
    return ["a", "b", "sub/c", "planned-link"]


def call(name, *arguments, returns=ctypes.c_int):
    function = libc[name]
    function.restype = returns
    result = function(*arguments)
    if result in (-1, None):
        raise OSError(ctypes.get_errno(), name)
    return ctypes.c_void_p(result) if returns is ctypes.c_void_p else result


def noted(fd):
    """Counts the descriptor if it is on a copy. realpath asks the kernel past the preload library."""
    path = ctypes.create_string_buffer(4096)
    if libc.realpath(b"/proc/self/fd/%d" % fd, path) and not path.value.startswith(os.getcwdb()):
        copies_seen.append(fd)
    return fd


def reader(path="a", flags=0, **options):
    return noted(os.open(path, os.O_RDONLY | flags, **options))


def attempt(action, *arguments, **options):
    try:
        return action(*arguments, **options)
    except OSError as error:
        return errno.errorcode[error.errno]


def describe(status):
    """What two runs on fresh files have in common."""
    modified = status.st_mtime_ns if status.st_mtime_ns <= MODIFIED else "lately"
    return oct(status.st_mode), status.st_nlink, status.st_uid, status.st_gid, status.st_size, modified


def look(path):
    def seen():
        with open(path, "rb") as file:
            return file.read(), describe(os.fstat(file.fileno())), describe(os.stat(path))

    return attempt(seen)


def main(module, root):
    outcomes = {}
    for name, case in of(importlib.import_module(module)).items():
        os.chdir(os.path.join(root, name))
        copies_seen.clear()
        outcomes[name] = {"saw": repr(case()), "copies": len(copies_seen)}
        os.closerange(3, 1000)
    print(json.dumps(outcomes))


if __name__ == "__main__":
    importlib.import_module(__spec__.name).main(*sys.argv[1:])
