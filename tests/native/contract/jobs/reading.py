"""Every entry point that opens a file to read or asks about it."""

import ctypes
import fcntl
import os
import subprocess
from functools import partial

from tests.native.contract.jobs.cases import (
    AT_EMPTY_PATH,
    AT_FDCWD,
    AT_SYMLINK_NOFOLLOW,
    attempt,
    call,
    describe,
    libc,
    look,
    noted,
    reader,
)

STAT_VERSION = 1 if os.uname().machine == "x86_64" else 0


def _state(fd):
    return os.read(noted(fd), 30), fcntl.fcntl(fd, fcntl.F_GETFL), os.get_inheritable(fd), describe(os.fstat(fd)), fd


def _open(name):
    where = [os.open("sub", os.O_RDONLY), b"../a"] if "openat" in name else [b"a"]
    ctypes.set_errno(77)
    fd = call(name, *where, os.O_RDONLY)
    return ctypes.get_errno(), _state(fd), attempt(call, name, *where[:-1], b"absent/a", os.O_RDONLY)


def _open_stream(name, mode):
    old = [call("fopen", b"target", b"r", returns=ctypes.c_void_p)] if "reopen" in name else []
    stream = call(name, b"a", mode, *old, returns=ctypes.c_void_p)
    return _state(call("fileno", stream)), libc.fwide(stream, 0), call("fclose", stream)


def _raw_status(name, *where, flags=()):
    """The bytes of a struct stat or statx, without the access time."""
    answer = ctypes.create_string_buffer(256)
    if name == "statx":
        call(name, *where, *flags, 0x7FF, answer)
        return answer[4:8] + answer[16:56] + answer[96:144]
    call(name, *[STAT_VERSION] * name.startswith("__"), *where, answer, *flags)
    return answer[:72] + answer[88:120]


def _stat(name):
    fd = reader()
    if not hasattr(libc, name) or (name.startswith("__") and not hasattr(ctypes.CDLL("libc.so.6"), name)):
        name = "stat"
    if "at" in name.removeprefix("__").replace("stat", "") or name == "statx":
        ways = [((AT_FDCWD, b"a"), [0]), ((AT_FDCWD, b"a"), [AT_SYMLINK_NOFOLLOW]), ((fd, b""), [AT_EMPTY_PATH])]
    else:
        ways = [((fd if name.lstrip("_").startswith("f") else b"a",), [])]
    # The plan does not know the hard link, so its answer is the kernel's.
    truth = _raw_status(name, AT_FDCWD, b"hard", flags=[0]) if name == "statx" else _raw_status("stat", b"hard")
    return [_raw_status(name, *where, flags=flags) == truth for where, flags in ways]


_OPENS = "open open64 __open __open64 openat openat64 __open_2 __open64_2 __openat_2 __openat64_2"
_STATS = "stat lstat fstat fstatat __xstat __lxstat __fxstat __fxstatat"
MATRIX = {
    **{name: partial(_open, name) for name in _OPENS.split()},
    **{
        f"{name}-{mode}": partial(_open_stream, name, mode.encode())
        for name in ("fopen", "fopen64", "freopen", "freopen64")
        for mode in ("r", "rbe", "r,ccs=UTF-8")
    },
    **{name + bits: partial(_stat, name + bits) for name in _STATS.split() for bits in ("", "64")},
    "statx": partial(_stat, "statx"),
}


def spellings():
    here = os.getcwd()
    paths = ["./a", "sub/../a", f"{here}//a", f"{here}/./sub/c", "soft", "a/", "a/.", "absent/../a", "a/../a", ""]
    return reader(), [look(path) for path in paths]


def flags():
    names = ["O_NONBLOCK", "O_NOFOLLOW", "O_NOATIME", "O_SYNC", "O_DIRECTORY", "O_CREAT", "O_APPEND", "O_EXCL"]
    opened = [attempt(reader, "a", getattr(os, name)) for name in names]
    return [_state(fd) if isinstance(fd, int) else fd for fd in opened], attempt(reader, "a", os.O_CREAT | os.O_EXCL)


def direct_and_path_only():
    reader()
    handle = os.open("a", os.O_PATH)
    direct = attempt(lambda: fcntl.fcntl(os.open("a", os.O_DIRECT), fcntl.F_GETFL))
    return direct, attempt(os.read, handle, 1), os.path.samestat(os.fstat(handle), os.stat("hard"))


def planned_symbolic_link():
    fd = reader("planned-link")
    return (
        _state(fd),
        os.path.islink("planned-link"),
        attempt(reader, "planned-link", os.O_NOFOLLOW),
        look("planned-link"),
    )


def access():
    reader()
    return [os.access(path, mode) for path in ("a", "absent") for mode in (os.F_OK, os.R_OK, os.W_OK, os.X_OK)]


def null_path():
    reader()
    return attempt(call, "open", None, 0), attempt(call, "unlink", None), attempt(call, "stat", None, None)


def attributes_after_dup_and_exec():
    fd = reader()
    duplicates = [os.dup(fd), os.dup2(fd, 50), fcntl.fcntl(fd, fcntl.F_DUPFD, 60)]
    child = subprocess.check_output(["stat", "-L", "-c", "%a %h %Y %i", "-", "/dev/stdin"], stdin=fd, text=True)
    same = [os.path.samestat(os.fstat(each), os.stat("hard")) for each in duplicates]
    return same, child.replace(str(os.stat("hard").st_ino), "inode")


def descriptor_reused_out_of_sight():
    fd = reader()
    call("closedir", call("opendir", b".", returns=ctypes.c_void_p))
    os.dup2(reader("b"), fd)
    return os.path.samestat(os.fstat(fd), os.stat("b")), os.path.samestat(os.fstat(fd), os.stat("a"))


def name_under_proc():
    return os.readlink(f"/proc/self/fd/{reader()}")


def extended_attributes():
    fd = reader()
    return attempt(os.listxattr, fd), attempt(os.getxattr, fd, "user.absent")


def copy_inside_the_kernel():
    fd, out = reader(), os.open("out", os.O_WRONLY | os.O_CREAT)
    sent = os.copy_file_range(fd, out, 15), os.sendfile(out, fd, None, 15), os.copy_file_range(fd, out, 15, None, 100)
    return sent, look("out"), os.read(fd, 10)
