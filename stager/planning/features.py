"""What a model knows of a file: how one open of it is read. Calibration and planning both come through here."""

from typing import NamedTuple

import numpy as np

from stager.profiles.table import Files, Floats

PAGE = 4096
FEATURES = ("size", "read_size", "reads_per_open", "consecutive", "forward", "passes_per_open", "reach", "readers")
TERMS = ("opens", "misses", "ramps", "fetched_bytes", "overshot_bytes", "reads", "bytes")
INPUT_COUNT = len(FEATURES) + 4

# Linux's usual first and widest read-ahead. The fit weighs the terms that use them, so they need only be near.
_FIRST_WINDOW = 16 << 10
_WIDEST_WINDOW = 1 << 20

Features = dict[str, Floats]


class Inputs(NamedTuple):
    """What a tier's timing takes, with a row for each file."""

    concurrency: Floats
    terms: Floats  # a column for each cost
    of_trees: Floats


def features(files: Files, readers: float | Floats) -> Features:
    opens, data_reads = np.maximum(files.opens, 1), np.maximum(files.data_reads, 1)
    size = np.maximum(np.where(files.size > 0, files.size, files.extent), 1).astype(float)
    bytes_read = np.maximum(files.bytes_read, 1)
    reads = np.maximum(data_reads / opens, 1)
    # Even random reads go forward half the time. If none did, the order was not logged, as for stdio or a listed file.
    unlogged = (files.sequential_reads == 0) & (files.consecutive_reads == 0)
    runs = np.clip((files.reads - files.consecutive_reads) / opens, 1, reads)
    runs = np.where(unlogged, np.clip(np.round(bytes_read / opens / size), 1, reads), runs)
    skips = (files.sequential_reads - files.consecutive_reads) / opens
    return {
        "size": size,
        "read_size": bytes_read / data_reads,
        "reads_per_open": reads,
        "consecutive": (reads - runs + 1) / reads,
        "forward": np.where(runs > 1, np.clip(skips / np.maximum(runs - 1, 1), 0, 1), 1),
        "passes_per_open": bytes_read / opens / size,
        "reach": np.where(files.extent > 0, np.minimum(files.extent / size, 1), 1),
        "readers": np.broadcast_to(readers, size.shape).astype(float),
    }


def runs_per_open(known: Features) -> Floats:
    """A run is a sequence of reads of which each starts where the last ended."""
    return np.maximum(known["reads_per_open"] * (1 - known["consecutive"]) + 1, 1)


def _cost_terms(known: Features) -> Floats:
    """A column for each of TERMS: what the page cache lets through to the storage in one open, and what it serves."""
    reads, read_size, runs = known["reads_per_open"], known["read_size"], runs_per_open(known)
    run_bytes = reads * read_size / runs
    touched = np.minimum(run_bytes + PAGE / 2, np.maximum(known["size"], run_bytes))
    density = known["passes_per_open"] * touched / run_bytes / known["reach"]
    # Runs that only go forward meet each page once; random ones meet cached pages more and more often.
    orderly = np.clip(2 * known["forward"] - 1, 0, 1)
    uncached = orderly * np.minimum(1 / density, 1) - (1 - orderly) * np.expm1(-density) / density
    fetched = runs * uncached * touched
    # Read-ahead takes forward runs for one stream if they skip less than a page.
    gap = known["size"] * known["reach"] / runs - run_bytes
    streaming = (orderly > 0.8) & (gap < PAGE)
    misses = np.where(streaming, 1, np.maximum(runs * uncached, 1))
    run_bytes = np.where(streaming, np.maximum(run_bytes, fetched), run_bytes)
    ramps = misses * np.log2(np.clip(run_bytes, _FIRST_WINDOW, 2 * _WIDEST_WINDOW) / _FIRST_WINDOW)
    ahead = misses * np.minimum(2 * (run_bytes - read_size), _WIDEST_WINDOW)
    overshot = np.maximum(np.minimum(ahead, known["size"] - fetched), 0)
    return np.column_stack([np.ones(len(reads)), misses, ramps, fetched, overshot, reads, reads * read_size])


def read_inputs(known: Features) -> Inputs:
    """The trees see the features, and four ratios that they could not form for themselves."""
    terms = _cost_terms(known)
    misses, fetched, overshot = (terms[:, TERMS.index(name)] for name in ("misses", "fetched_bytes", "overshot_bytes"))
    ratios = [misses, fetched / misses, 1 + overshot / fetched, known["size"] * known["reach"] / runs_per_open(known)]
    return Inputs(known["readers"], terms, logarithms([*(known[name] for name in FEATURES), *ratios]))


def logarithms(columns: list[Floats]) -> Floats:
    inputs: Floats = np.maximum(np.column_stack(columns), 1e-6)
    return np.log2(inputs)
