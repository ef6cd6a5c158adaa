import numpy as np
import pytest

from stager.report import reuse
from stager.report.parts import READ, WRITE
from stager.report.rows import Rows
from stager.report.spool import SpooledTable


def patterns(file, write, offset, length, start):
    table = SpooledTable()
    columns = {"file": file, "process": 0 * file, "offset": offset, "bytes": length, "start": start.astype(float)}
    table.add(columns | {"operation": np.where(write, WRITE, READ)})
    table.flush()
    calls = Rows(table, np.ones(file.max() + 1, bool), np.zeros(1, int), np.zeros(1), np.zeros(0, np.uint8)).at(255)
    return reuse.read_write_patterns(calls, int(length.sum()))


def byte_by_byte(file, write, offset, length, start):
    last, found = np.zeros((file.max() + 1, (offset + length).max()), int), np.zeros((2, 3), int)
    for call in np.argsort(start):
        touched = last[file[call], offset[call] : offset[call] + length[call]]
        found[write[call]] += np.bincount(touched, minlength=3)
        touched[:] = 1 + write[call]
    return [*found.ravel(), 0]


def random_calls(seed, calls, files, size):
    rng = np.random.default_rng(seed)
    return *(rng.integers(0, top, calls) for top in (files, 2, size, size // 4)), rng.permutation(calls)


@pytest.mark.parametrize("seed", range(20))
def test_every_byte_is_followed(seed):
    calls = random_calls(seed, 60, 3, 40)
    found = patterns(*calls)
    assert found.tolist() == byte_by_byte(*calls) and not found.attrs["sampled"]


@pytest.mark.parametrize("seed", range(3))
def test_a_long_trace_is_estimated(monkeypatch, seed):
    monkeypatch.setattr(reuse, "MOST_PIECES", 10_000)
    calls = random_calls(seed, 20_000, 2000, 1000)
    found, truth = patterns(*calls), byte_by_byte(*calls)
    assert found.attrs["sampled"] and found.tolist() == pytest.approx(truth, abs=sum(truth) * 0.03)


def test_a_sample_that_misses_the_bytes_gives_no_figure(monkeypatch):
    monkeypatch.setattr(reuse, "MOST_PIECES", 100)
    ones = np.ones(10_000, int)
    assert patterns(ones, ones, 0 * ones, 8 * ones, ones.cumsum()).dropna().to_dict() == {"unknown": 80_000}
