"""Recorder's .cfg: a grammar whose start rule expands to the calls of one rank."""

import numpy as np

from stager.profiles.table import Integers

MAX_DEPTH = 1000
_START = -1


class Grammar:
    """Finds the call at any position without expanding a rule, so a rule that stands for 2⁶⁴ calls costs nothing."""

    def __init__(self, data: bytes, most: int) -> None:
        """Reads up to `most` calls. Raises ValueError, with the cause, for a damaged grammar."""
        words = np.frombuffer(data, "<i4", len(data) // 4)
        pairs = words[1 : len(words) - (len(words) - 1) % 2].reshape(-1, 2)
        heads, at = list[int](), 0  # a rule is a pair (id, symbols), and then a pair (symbol, repeats) for each
        while at < len(pairs) and len(heads) < words[0]:
            heads.append(at)
            at += max(int(pairs[at, 1]), 0) + 1
        self.complete = bool(heads) and at <= len(pairs) and len(heads) == words[0]
        pairs = pairs[:at]
        rules = {rule: place for place, rule in enumerate(pairs[heads, 0].tolist())}
        if _START not in rules:
            raise ValueError("has no start rule")
        self._symbols = pairs[:, 0].copy()
        spans = np.maximum(pairs[:, 1], 0).astype(np.int64)
        spans[heads] = self._symbols[heads] = 0
        uses = np.flatnonzero(self._symbols < 0)
        used = np.array([rules.get(rule, len(heads)) for rule in self._symbols[uses].tolist()], np.int64)
        self._symbols[uses] = ~used

        # A rule that was cut off is longer than any trace, so that the calls end where it is first used.
        lengths, known = np.zeros(len(heads) + 1, np.int64), np.zeros(len(heads) + 1, bool)
        repeats, owners = spans[uses], np.searchsorted(heads, uses, side="right") - 1
        spans[uses] = 0
        lengths[:-1], lengths[-1] = np.add.reduceat(spans, heads), most + 1
        lengths[-2] += (most + 1) * (at > len(pairs))
        for _ in range(MAX_DEPTH):
            known[:] = True
            known[owners] = False
            if not (ready := known[used]).any():
                break
            spans[uses[ready]] = np.minimum(repeats[ready] * np.minimum(lengths[used[ready]], most + 1), most + 1)
            np.add.at(lengths, owners[ready], spans[uses[ready]])
            uses, used, repeats, owners = uses[~ready], used[~ready], repeats[~ready], owners[~ready]
        if len(uses):
            raise ValueError(f"has rules that refer to themselves, or nest more than {MAX_DEPTH:,} deep")
        self._starts = np.zeros(len(spans) + 1, np.int64)
        np.cumsum(spans, out=self._starts[1:])
        self._bases = self._starts[[*heads, len(pairs)]]
        self._lengths = lengths
        self._root = rules[_START]
        self.calls = int(lengths[self._root])

    def expand(self, positions: Integers) -> Integers:
        """The signature of each call; -1 where the grammar is cut off."""
        found = np.full(len(positions), -1)
        rows, positions = np.arange(len(positions)), positions + self._bases[self._root]
        while len(rows):
            there = positions < self._starts[-1]
            rows, positions = rows[there], positions[there]
            places = np.searchsorted(self._starts, positions, side="right") - 1
            symbols = self._symbols[places]
            inner = symbols < 0
            found[rows[~inner]] = symbols[~inner]
            rows, rules = rows[inner], ~symbols[inner]
            positions = (positions - self._starts[places])[inner] % self._lengths[rules] + self._bases[rules]
        return found
