"""Every entry point that changes a file. The job must see each change by name and through descriptors open before."""

import ctypes
import os
from functools import partial

from tests.native.contract.jobs.cases import (
    AT_EMPTY_PATH,
    AT_FDCWD,
    AT_SYMLINK_FOLLOW,
    attempt,
    call,
    describe,
    look,
    reader,
)

FD = object()  # stands for a read-only descriptor on `a`
OWNER = (12345, 12345) if os.geteuid() == 0 else (-1, -1)
TIMES = (ctypes.c_long * 4)(1000, 0, 2000, 0)
XATTR = (b"user.mark", b"1", ctypes.c_size_t(1), 0)
WRITE = os.O_WRONLY


def _after(change):
    fd, other = reader(), reader("sub/c")
    os.read(fd, 5)
    result = attempt(change, fd)
    through_descriptors = [(os.read(each, 20), describe(os.fstat(each))) for each in (fd, other)]
    names = ["a", "b", "sub/c", "planned-link", "new", "new/c"]
    return result, through_descriptors, attempt(os.listxattr, fd), [look(name) for name in names]


def _calling(name, *arguments):
    return lambda fd: call(name, *[fd if argument is FD else argument for argument in arguments])


def _writing(name, *arguments):
    return lambda fd: os.write(call(name, *arguments), b"rewritten")


def _writing_stream(name, path, mode, fd):
    old = [call("fdopen", os.dup(fd), b"r", returns=ctypes.c_void_p)] if "reopen" in name else []
    stream = call(name, path, mode, *old, returns=ctypes.c_void_p)
    return call("fputs", b"rewritten", stream) >= 0, call("fclose", stream)


def _replacing_with_temporary(name, *arguments):
    def replace(fd):
        template = ctypes.create_string_buffer(b"tempXXXXXX")
        temporary = call(name, template, *arguments)
        os.rename(template.value, "a")
        return look("a"), os.write(temporary, b"rewritten")

    return replace


def _spawning(fd):
    action = (os.POSIX_SPAWN_OPEN, 1, "a", WRITE, 0)
    return os.waitpid(os.posix_spawnp("echo", ["echo", "rewritten"], {}, file_actions=[action]), 0)[1]


def _repointing(fd):
    os.symlink("b", "new")
    os.rename("new", "planned-link")


_CHANGES = {
    **{name: _writing(name, b"a", WRITE) for name in ("open", "open64", "__open_2", "__open64_2")},
    **{
        name: _writing(name, AT_FDCWD, b"a", os.O_RDWR) for name in ("openat", "openat64", "__openat_2", "__openat64_2")
    },
    **{name: _writing(name, b"a", 0o600) for name in ("creat", "creat64")},
    **{f"write-through-{name}": _writing("open", name.encode(), WRITE | os.O_TRUNC) for name in ("hard", "soft")},
    "write-target-of-link": _writing("open", b"target", WRITE),
    "write-through-proc": lambda fd: os.write(os.open(f"/proc/self/fd/{fd}", WRITE | os.O_TRUNC), b"rewritten"),
    "chmod-through-dev": lambda fd: os.chmod(f"/dev/fd/{fd}", 0o600),
    "truncate-on-read-only-open": lambda fd: describe(os.fstat(os.open("a", os.O_TRUNC))),
    **{
        f"{name}-{mode}": partial(_writing_stream, name, b"a", mode.encode())
        for name in ("fopen", "fopen64", "freopen", "freopen64")
        for mode in ("w", "a", "rb+")
    },
    "freopen-without-path": partial(_writing_stream, "freopen", None, b"r+"),
    **{name: _replacing_with_temporary(name) for name in ("mkstemp", "mkstemp64")},
    **{name: _replacing_with_temporary(name, 0) for name in ("mkostemp", "mkostemp64", "mkstemps", "mkstemps64")},
    **{name: _replacing_with_temporary(name, 0, 0) for name in ("mkostemps", "mkostemps64")},
    "posix_spawn": _spawning,
    **{name: _calling(name, b"a", ctypes.c_long(8)) for name in ("truncate", "truncate64")},
    **{name: _calling(name, b"a") for name in ("unlink", "remove")},
    "unlinkat": _calling("unlinkat", AT_FDCWD, b"sub/c", 0),
    "unlink-other-name": _calling("unlink", b"hard"),
    "unlink-planned-link": _calling("unlink", b"planned-link"),
    "repoint-planned-link": _repointing,
    "rmdir": lambda fd: (os.unlink("sub/c"), call("rmdir", b"sub")),
    "rename": _calling("rename", b"a", b"new"),
    "rename-onto": _calling("rename", b"b", b"a"),
    "rename-folder": _calling("rename", b"sub", b"new"),
    "rename-refused": _calling("rename", b"a", b"sub"),
    "renameat": _calling("renameat", AT_FDCWD, b"a", AT_FDCWD, b"b"),
    "renameat2-exchange": _calling("renameat2", AT_FDCWD, b"a", AT_FDCWD, b"b", 2),
    "link": _calling("link", b"a", b"new"),
    "linkat": _calling("linkat", AT_FDCWD, b"soft", AT_FDCWD, b"new", AT_SYMLINK_FOLLOW),
    "linkat-descriptor": _calling("linkat", FD, b"", AT_FDCWD, b"new", AT_EMPTY_PATH),
    **{name: _calling(name, b"a", 0o600) for name in ("chmod", "lchmod")},
    "chmod-to-nothing": _calling("chmod", b"a", 0),
    "fchmod": _calling("fchmod", FD, 0o600),
    "fchmodat": _calling("fchmodat", AT_FDCWD, b"soft", 0o600, 0),
    **{name: _calling(name, b"a", *OWNER) for name in ("chown", "lchown")},
    "fchown": _calling("fchown", FD, *OWNER),
    "fchownat": _calling("fchownat", FD, b"", *OWNER, AT_EMPTY_PATH),
    **{name: _calling(name, b"a", TIMES) for name in ("utime", "utimes", "lutimes")},
    **{name: _calling(name, FD, TIMES) for name in ("futimes", "futimens")},
    "futimesat": _calling("futimesat", AT_FDCWD, b"a", TIMES),
    "utimensat": _calling("utimensat", AT_FDCWD, b"a", TIMES, 0),
    **{name: _calling(name, b"a", *XATTR) for name in ("setxattr", "lsetxattr")},
    "fsetxattr": _calling("fsetxattr", FD, *XATTR),
    **{name: _calling(name, b"a", XATTR[0]) for name in ("removexattr", "lremovexattr")},
    "fremovexattr": _calling("fremovexattr", FD, XATTR[0]),
}
MATRIX = {name: partial(_after, change) for name, change in _CHANGES.items()}
