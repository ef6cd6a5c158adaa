"""Ending early without leaving test files behind."""

import contextlib
import signal
import sys
from collections.abc import Callable, Iterator

_ENDING = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


@contextlib.contextmanager
def _handled(numbers: tuple[signal.Signals, ...], handle: Callable[[int], object]) -> Iterator[None]:
    heeded = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
    before = [signal.signal(number, lambda number, _: handle(number)) for number in heeded]
    try:
        yield
    finally:
        for number, handler in zip(heeded, before, strict=True):
            signal.signal(number, handler)


def unwinding_on_signals() -> contextlib.AbstractContextManager[None]:
    """Slurm ends a job with SIGTERM, and the test files must go then too."""
    return _handled((signal.SIGTERM, signal.SIGHUP), lambda number: sys.exit(128 + number))


@contextlib.contextmanager
def signals_held() -> Iterator[list[int]]:
    """Defers SIGINT, SIGTERM and SIGHUP to the end of the block. Yields the list of those that have arrived."""
    held: list[int] = []
    try:
        with _handled(_ENDING, held.append):
            yield held
    finally:
        if held:
            signal.raise_signal(held[0])
