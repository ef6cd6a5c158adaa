"""The job's side of the model test: processes that make one call at a time, when a socket tells them to."""

import ctypes
import errno
import fcntl
import mmap
import os
import signal
import socket
import sys
from multiprocessing.connection import Connection

import stager

PAGE = mmap.PAGESIZE
libc = ctypes.CDLL(None)
libc.mmap.restype = libc.fopen.restype = ctypes.c_void_p
handles, mappings = {}, {}


def _describe(status):
    modified = status.st_mtime_ns if status.st_mtime < 1.6e9 else "lately"
    return oct(status.st_mode), status.st_nlink, status.st_size, modified


def _open(handle, path, flags):
    handles[handle] = os.open(path, flags, 0o644)


def _load(path):
    with open(path, "rb") as file:
        return file.read(), os.path.samestat(os.stat(path), os.fstat(file.fileno()))


def _load_by_stdio(path):
    stream, data = ctypes.c_void_p(libc.fopen(os.fsencode(path), b"r")), ctypes.create_string_buffer(4 * PAGE)
    return stream.value and (data[: libc.fread(data, 1, len(data), stream)], libc.fclose(stream))


def _save(path, mode, data):
    with open(path, mode) as file:
        file.write(data)


def _recreate(path, data):
    """Tries for the removed file's inode number, which ext4 and XFS soon give out again."""
    inode = os.stat(path).st_ino
    os.unlink(path)
    for attempt in range(2000):
        _save(path, "wb", data)
        if os.stat(path).st_ino == inode:
            return
        os.rename(path, f"attempt{attempt}")


def _duplicate(handle, new):
    handles[new] = os.dup(handles[handle])


def _map(handle):
    address = libc.mmap(None, 2 * PAGE, mmap.PROT_READ, mmap.MAP_SHARED, handles[handle], ctypes.c_long(0))
    mappings[handle] = address
    os.close(handles.pop(handle))


def _peek(handle):
    """The kernel reads the mapping, so a page past the end of the file is an error and not SIGBUS."""
    out, into = os.pipe()
    counts = [libc.syscall(_SYS_WRITE, into, ctypes.c_void_p(mappings[handle] + at), PAGE) for at in (0, PAGE)]
    os.close(into)
    with open(out, "rb") as pipe:
        return counts, pipe.read()


_SYS_WRITE = {"x86_64": 1, "aarch64": 64, "ppc64le": 4}[os.uname().machine]
CALLS = {
    **{name: getattr(os, name) for name in ("chdir", "rename", "unlink", "symlink", "truncate", "chmod", "utime")},
    "link": lambda old, new: os.link(old, new, follow_symlinks=False),
    "announce": lambda paths: len(list(stager.prefetch(paths))),
    "stat": lambda path: _describe(os.stat(path)),
    "lstat": lambda path: oct(os.lstat(path).st_mode),
    "load": _load,
    "load_by_stdio": _load_by_stdio,
    "save": _save,
    "recreate": _recreate,
    "open": _open,
    "dup": _duplicate,
    "close": lambda handle: os.close(handles.pop(handle)),
    "read": lambda handle, size: os.read(handles[handle], size),
    "pread": lambda handle: os.pread(handles[handle], 4 * PAGE, 0),
    "seek": lambda handle, offset: os.lseek(handles[handle], offset, os.SEEK_SET),
    "write": lambda handle, data: os.write(handles[handle], data),
    "ftruncate": lambda handle, size: os.ftruncate(handles[handle], size),
    "fstat": lambda handle: _describe(os.fstat(handles[handle])),
    "flock": lambda handle, kind: fcntl.flock(handles[handle], kind | fcntl.LOCK_NB),
    "lockf": lambda handle, kind: fcntl.lockf(handles[handle], kind if kind == fcntl.LOCK_UN else kind | fcntl.LOCK_NB),
    "map": _map,
    "peek": _peek,
}


def serve(line):
    """`fork` is followed by the socket on which the child is to listen."""
    while line.poll(None):
        try:
            name, *arguments = line.recv()
        except EOFError:
            return
        if name != "fork":
            try:
                line.send(CALLS[name](*arguments))
            except OSError as error:
                line.send(errno.errorcode[error.errno])
            continue
        with socket.socket(fileno=os.dup(line.fileno())) as carrier:
            other = Connection(socket.recv_fds(carrier, 1, 1)[1][0])
        if os.fork():
            other.close()
            line.send(os.environ.get("STAGER_JOB"))
        else:
            line.close()
            line = other


if __name__ == "__main__":
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    serve(Connection(sys.stdin.fileno()))
    os._exit(0)
