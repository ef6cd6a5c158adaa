"""Words in a block of text, read a column at a time. Making a Python object of each would take five times as long."""

import re
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stager.profiles.table import Floats, Integers
from stager.profiles.traces.calls import MISSING

_DIGITS = 15  # a float holds these exactly
_WIDEST = 256  # of the words that are compared in one array
_POWERS = 10.0 ** np.arange(_DIGITS)[::-1]
_NUMBER = re.compile(rb"-?\d{1,20}(\.\d{1,20})?")


class Words:
    """Each word is `text[start:end]`."""

    def __init__(self, text: NDArray[np.uint8], starts: Integers, ends: Integers) -> None:
        self._text, self.starts, self.ends = text, starts, ends

    @classmethod
    def split(cls, data: bytes, breaks: Integers | None = None) -> "Words":
        """A space ends a word, and so does the byte at each of `breaks`."""
        text = np.zeros(len(data) + 2 * _WIDEST, np.uint8)
        text[_WIDEST:-_WIDEST] = np.frombuffer(data, np.uint8)
        gaps = text[_WIDEST : 1 - _WIDEST] == ord(" ")
        gaps[-1] = True
        if breaks is not None:
            gaps[breaks] = True
        ends = np.flatnonzero(gaps)
        return cls(text, np.append(0, ends[:-1] + 1), ends)

    def __getitem__(self, rows: Integers) -> "Words":
        return Words(self._text, self.starts[rows], self.ends[rows])

    def word(self, row: int) -> bytes:
        return self._text[_WIDEST + self.starts[row] : _WIDEST + self.ends[row]].tobytes()

    def are(self, character: str) -> NDArray[np.bool_]:
        found: NDArray[np.bool_] = (self.ends - self.starts == 1) & (
            self._text[self.starts + _WIDEST] == ord(character)
        )
        return found

    def map(self, function: Callable[[bytes], int]) -> Integers:
        """Calls `function` once for each run of equal words."""
        lengths = self.ends - self.starts
        width = -(-int(np.clip(lengths.max(initial=1), 1, _WIDEST)) // 8) * 8
        cells = sliding_window_view(self._text, width)[self.starts + _WIDEST]
        cells &= np.tril(np.full((width + 1, width), 255, np.uint8), -1)[np.minimum(lengths, width)]
        words, new = cells.view(f"S{width}")[:, 0], lengths > width
        new[:1] = True
        new[1:] |= (words[1:] != words[:-1]) | (lengths[1:] != lengths[:-1])
        rows = np.flatnonzero(new)
        long, found = lengths[rows] > width, np.empty(len(rows), np.int64)
        found[~long] = np.fromiter(map(function, words[rows[~long]].tolist()), np.int64)
        _, firsts, places = np.unique(self.starts[rows[long]], return_index=True, return_inverse=True)
        found[long] = np.array([function(self.word(row)) for row in rows[long][firsts].tolist()], np.int64)[places]
        return np.repeat(found, np.diff(rows, append=len(new)))

    def floats(self) -> Floats:
        """NaN for a word that is no number."""
        lengths = self.ends - self.starts
        width = int(np.clip(lengths.max(initial=1), 1, _DIGITS))
        digits = sliding_window_view(self._text, width)[self.ends + (_WIDEST - width)] - np.uint8(ord("0"))
        digits &= np.tril(np.full((width + 1, width), 255, np.uint8), -1)[:, ::-1][np.minimum(lengths, width)]
        weights, plain = _POWERS[-width:], (lengths > 0) & (lengths <= width)
        # Where the first word has a decimal point, all others are expected to have theirs.
        if len(lengths) and 0 < (decimals := self.word(0)[::-1].find(b".")) < width:
            plain &= digits[:, -decimals - 1] == (ord(".") - ord("0")) % 256
            digits[:, -decimals - 1] = 0
            weights = np.concatenate([weights[1 : width - decimals + 1], weights[-decimals:]])
        else:
            decimals = 0
        if digits.max(initial=0) > 9:
            plain &= digits.max(axis=1) <= 9
        found: Floats = np.einsum("ij,j->i", digits, weights) / 10**decimals
        for row in np.flatnonzero(~plain).tolist():
            word = self.word(row) if lengths[row] < _WIDEST else b""
            found[row] = float(word) if _NUMBER.fullmatch(word) else np.nan
        return found

    def integers(self) -> Integers:
        return whole(self.floats())


def whole(numbers: Floats) -> Integers:
    """MISSING for NaN, and for what is too large to be a size or an offset."""
    return np.where(abs(numbers) < 2**53, numbers, MISSING).astype(np.int64)
