"""Descriptors, mappings and locks that are on a copy when its source is rewritten or locked."""

import ctypes
import fcntl
import mmap
import os
import resource
import subprocess
import sys
from functools import partial

from tests.native.contract.jobs.cases import attempt, call, describe, look, noted, reader


def _rewrite(path="a"):
    with open(path, "r+b") as file:
        file.write(b"REWRITTEN " * 2000)


def _shell(script):
    """Reads no pipe, so that the next call is the first that can notice the change."""
    return os.system(script)


def _after_rewrite_elsewhere(use, script="printf REWRITTEN > a"):
    fd = reader("a" if "sub" not in script else "sub/c")
    os.read(fd, 2)
    return _shell(script), use(fd)


def _line(stream):
    line = ctypes.create_string_buffer(20)
    call("fgets", line, 20, stream, returns=ctypes.c_void_p)
    return line.value


def _read_vector(fd):
    parts = [bytearray(2), bytearray(3)]
    return os.readv(fd, parts), parts


_USES = {
    "read": lambda fd: os.read(fd, 20),
    "pread": lambda fd: os.pread(fd, 20, 1),
    "readv": _read_vector,
    "lseek": lambda fd: os.lseek(fd, 0, os.SEEK_END),
    "fstat": lambda fd: describe(os.fstat(fd)),
    "mmap": lambda fd: mmap.mmap(fd, 0, prot=mmap.PROT_READ)[:],
    "sendfile": lambda fd: os.sendfile(os.pipe()[1], fd, None, 100),
    "fgets": lambda fd: _line(call("fdopen", fd, b"r", returns=ctypes.c_void_p)),
    "exec": lambda fd: subprocess.check_output(["cat"], stdin=fd),
}
_MOVES = {
    "renamed": "mv a x; mv x y; printf REWRITTEN > y",
    "linked-and-removed": "ln a x; rm a hard; printf REWRITTEN > x",
    "folder-renamed": "mv sub x; mv x/c x/d; mv x y; printf REWRITTEN > y/d",
}
MATRIX = {
    **{name: partial(_after_rewrite_elsewhere, use) for name, use in _USES.items()},
    **{name: partial(_after_rewrite_elsewhere, _USES["read"], script) for name, script in _MOVES.items()},
}


def duplicates_share_an_offset():
    fd, separate = reader(), reader()
    duplicate = os.dup(fd)
    os.set_inheritable(duplicate, True)
    os.set_blocking(fd, False)
    _rewrite()
    reads = [os.read(each, 3) for each in (fd, duplicate, separate, fd)]
    return reads, [(os.get_inheritable(each), os.get_blocking(each)) for each in (fd, duplicate, separate)]


def no_descriptor_is_left_behind():
    fd = reader()
    fcntl.flock(fd, fcntl.LOCK_SH)
    _rewrite()
    os.close(fd)
    return sorted(os.listdir("/proc/self/fd"))


def written_after_removal():
    fd, writer = reader("b"), os.open("b", os.O_WRONLY)
    os.unlink("b")
    os.write(writer, b"REWRITTEN")
    return os.read(fd, 20), describe(os.fstat(fd))


def changed_after_removal():
    fd = reader("b")
    os.unlink("b")
    os.fchmod(fd, 0o600)
    return os.read(fd, 20), describe(os.fstat(fd))


def mapping_sees_the_rewrite():
    mapping = mmap.mmap(reader(), 0, prot=mmap.PROT_READ, offset=4096)
    before = mapping[:20]
    _rewrite()
    return before, mapping[:20]


def rewrite_between_vfork_and_exec():
    fd = reader()
    _shell("printf REWRITTEN > a")
    subprocess.run(["true"], stdin=fd, check=True)
    return os.read(fd, 20)


def _can_lock(kind, mode):
    script = f"import fcntl; fcntl.{kind}(open('hard', {mode!r}), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    return subprocess.run([sys.executable, "-S", "-c", script], capture_output=True).returncode == 0


def _reader_keeps_writer_out(kind):
    fd = reader()
    getattr(fcntl, kind)(fd, fcntl.LOCK_SH)
    noted(fd)
    while_held = _can_lock(kind, "r+"), os.read(fd, 5), _can_lock(kind, "r+")
    os.close(fd)
    return while_held, _can_lock(kind, "r+")


MATRIX |= {kind: partial(_reader_keeps_writer_out, kind) for kind in ("flock", "lockf")}


def record_lock_outlasts_the_move_of_a_mapping():
    """As in SQLite, when a writer opens the database that a reader has locked and mapped."""
    fd = reader()
    fcntl.lockf(fd, fcntl.LOCK_SH)
    with mmap.mmap(fd, 0, prot=mmap.PROT_READ) as mapping:
        return _can_lock("lockf", "r+"), mapping[:5], _can_lock("lockf", "r+")


def lock_on_the_source_keeps_reader_out():
    fcntl.flock(os.open("hard", os.O_RDONLY), fcntl.LOCK_EX)
    return attempt(fcntl.flock, reader(), fcntl.LOCK_SH | fcntl.LOCK_NB)


def lock_survives_reuse_of_numbers():
    fd = reader()
    fcntl.flock(fd, fcntl.LOCK_SH)
    os.dup2(2, fd + 1)
    return _can_lock("flock", "r"), os.close(fd), describe(os.fstat(fd + 1))[0], _can_lock("flock", "r")


def lock_held_by_a_shell():
    reader()
    script = "exec {}< a; flock {}; flock -n hard true"
    scripts = [[shell, "-c", script.format(fd, fd)] for shell in ("sh", "bash") for fd in (3, 9)]
    return [subprocess.run(script).returncode for script in scripts], look("a")


def shared_lock_leaves_reads_local_and_follows_its_owners():
    fd = os.open("a", os.O_RDONLY)
    fcntl.flock(fd, fcntl.LOCK_SH)
    noted(fd)
    go, release = os.pipe()
    if not (child := os.fork()):
        os._exit(len(os.read(go, 1)))
    fcntl.flock(fd, fcntl.LOCK_UN)  # for the child too
    return _can_lock("flock", "r"), os.write(release, b"x"), os.waitpid(child, 0)[1]


def _locks_at_the_limit(kind):
    limits, held = resource.getrlimit(resource.RLIMIT_NOFILE), []
    reader("b")
    resource.setrlimit(resource.RLIMIT_NOFILE, (40, limits[1]))
    while isinstance(fd := attempt(os.open, "a", os.O_RDONLY), int):
        held.append(fd)
        getattr(fcntl, kind)(fd, fcntl.LOCK_SH)
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    for fd in held[:-1] if kind == "flock" else ():
        os.close(fd)
    return len(held), os.read(held[-1], 5), _can_lock(kind, "r+")


def _append_after_closing_the_rest(kind):
    fd = reader()
    getattr(fcntl, kind)(fd, fcntl.LOCK_SH)
    os.closerange(fd + 1, 1000)
    os.write(os.open("a", os.O_WRONLY | os.O_APPEND), b"APPENDED")
    return look("a")


for _kind in ("flock", "lockf"):
    MATRIX[f"{_kind}-at-the-limit"] = partial(_locks_at_the_limit, _kind)
    MATRIX[f"{_kind}-and-close_range"] = partial(_append_after_closing_the_rest, _kind)


def record_locks_of_two_descriptors():
    one, other = reader(), reader()
    fcntl.lockf(one, fcntl.LOCK_SH, 1, 0)
    fcntl.lockf(other, fcntl.LOCK_SH, 1, 1)
    fcntl.lockf(other, fcntl.LOCK_UN, 1, 1)
    return _can_lock("lockf", "r+")


def mapping_in_a_process_that_makes_no_call():
    fd, flags = reader(), mmap.mmap(-1, 16)
    if not (child := os.fork()):
        mapped = mmap.mmap(fd, 0, flags=mmap.MAP_PRIVATE)
        flags[0] = 1
        while flags[0] != 2:
            pass
        flags[1:10] = mapped[:9]
        os._exit(0)
    while flags[0] != 1:
        pass
    os.write(os.open("a", os.O_WRONLY), b"REWRITTEN")
    flags[0] = 2
    return os.waitpid(child, 0)[1], flags[1:10]


def removed_and_made_anew_out_of_sight():
    """The new file may get the old one's inode number."""
    fd = reader("b")
    subprocess.run("rm b; printf ANOTHER > b", shell=True, env={}, check=True)
    return look("b")[0], os.read(fd, 9)


def rotated_and_written_out_of_sight():
    fd = reader("b")
    subprocess.run("mv b b.1; printf REWRITTEN 1<> b.1", shell=True, env={}, check=True)
    return look("b"), os.read(fd, 9)


def growing_file_shows_no_zeros():
    fd, seen = reader("b"), b""
    os.lseek(fd, 0, os.SEEK_END)
    with subprocess.Popen(["sh", "-c", "for n in $(seq 2000); do echo line; done >> b"]) as writer:
        while writer.poll() is None:
            seen += os.read(fd, 65536)
    return seen + os.read(fd, 65536) == b"line\n" * 2000


def record_lock_outlasts_fsync():
    with subprocess.Popen(["sh", "-c", "exec 3<&0; exec sleep 60"], stdin=reader()) as holder:
        writer = os.open("a", os.O_WRONLY | os.O_APPEND)
        fcntl.lockf(writer, fcntl.LOCK_EX)
        os.write(writer, b"more")
        os.fsync(writer)
        return _can_lock("lockf", "r+"), holder.kill()


def file_system_is_the_sources():
    return os.fstatvfs(reader()).f_fsid == os.statvfs("a").f_fsid


def watched_file_is_read_from_the_source():
    fd = reader("b")
    call("inotify_add_watch", call("inotify_init"), b"b", 2)
    subprocess.run("printf REWRITTEN 1<> b", shell=True, env={}, check=True)
    return os.read(fd, 9)


def description_lock_shows_other_descriptors_a_write():
    one, other = reader("b"), reader("b")
    subprocess.run("printf REWRITTEN 1<> b", shell=True, env={}, check=True)
    fcntl.fcntl(one, fcntl.F_OFD_SETLKW, bytes(32))
    return os.read(other, 9)


def shared_lock_outlasts_execl():
    reader()
    script = (
        "import ctypes, fcntl, os; fd = os.open('a', 0); os.set_inheritable(fd, True); fcntl.flock(fd, fcntl.LOCK_SH)"
    )
    script += "; ctypes.CDLL(None).execlp(b'flock', b'flock', b'-n', b'hard', b'true', None)"
    return subprocess.run([sys.executable, "-S", "-c", script]).returncode
