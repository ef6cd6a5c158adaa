"""Running the user's command as if stager were not there: same streams, signals and exit status."""

import ctypes
import errno
import os
import re
import resource
import shutil
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence

from stager.util.errors import say

_PASSED_ON = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2),
    *(signal.SIGALRM, signal.SIGABRT, signal.SIGURG, signal.SIGWINCH, signal.SIGXCPU, signal.SIGCONT),
    *range(signal.SIGRTMIN, signal.SIGRTMAX + 1),
}
_TICK_NS = 250_000_000
_SI_CODE = 2  # its place in siginfo_t
_SI_KERNEL = 0x80
_PR_SET_PDEATHSIG = 1


def original_environment() -> dict[str, str]:
    """As this process got it. Python adds a locale to `os.environ`, which would change what `sort` or `wc` print."""
    environment = {name: value for name, value in os.environ.items() if name != "LC_CTYPE"}
    with open("/proc/self/environ", "rb") as file:
        if given := re.search(rb"\0LC_CTYPE=([^\0]*)", b"\0" + file.read()):
            environment["LC_CTYPE"] = os.fsdecode(given[1])
    return environment


def _execute(command: Sequence[str], environment: Mapping[str, str]) -> None:
    try:
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        os.execve("/bin/sh", ["sh", "-c", 'exec "$0" "$@"', *command], environment)  # a script without `#!`


def _was_found(program: str, error: OSError) -> bool:
    """The error for a bare name may come from a folder on the PATH."""
    return not isinstance(error, FileNotFoundError) and bool("/" in program or shutil.which(program, os.F_OK))


def _become(
    command: Sequence[str], environment: Mapping[str, str], mask: Iterable[int], ignores_children: bool
) -> None:
    try:
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # the one signal that cannot be passed on
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and keeps no note of what they were
            signal.signal(number, signal.SIG_DFL)
        if ignores_children:
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        _execute(command, environment)
    except (OSError, ValueError) as error:
        if isinstance(error, OSError) and _was_found(command[0], error):
            say(f"{command[0]}: {error.strerror}")
        else:
            say(f"{command[0]}: command not found")
            os._exit(127)
    finally:
        os._exit(126)


def _next_signal(awaited: Iterable[int]) -> int:
    """One that is to be passed on, or 0. `signal.sigtimedwait` makes one up if the process was stopped in it."""
    libc, signals, info = ctypes.CDLL(None), (ctypes.c_long * 16)(), (ctypes.c_int * 32)()
    for each in awaited:
        libc.sigaddset(signals, each)
    number: int = libc.sigtimedwait(signals, info, (ctypes.c_long * 2)(0, _TICK_NS))
    # What the terminal sends reaches the whole process group anyway.
    return number if number in _PASSED_ON and info[_SI_CODE] != _SI_KERNEL else 0


def run_command(command: Sequence[str], environment: Mapping[str, str], each_tick: Callable[[int], object]) -> int:
    """Returns the exit status, or minus the signal that ended it. Signals stay blocked, so that clean-up finishes.

    `each_tick` gets the signal that was just passed on, or 0.
    """
    ignores_children = signal.signal(signal.SIGCHLD, signal.SIG_DFL) == signal.SIG_IGN
    awaited = {*_PASSED_ON, signal.SIGCHLD}
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    child = os.fork()
    if not child:
        _become(command, environment, mask, ignores_children)
    while True:
        if number := _next_signal(awaited):
            os.kill(child, number)
        each_tick(number)
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)


def exit_like(status: int) -> int:
    """Die of the signal that the command died of, if it did."""
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        os.kill(os.getpid(), -status)
    return status if status >= 0 else 128 - status
