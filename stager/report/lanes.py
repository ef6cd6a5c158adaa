"""Bytes read and written over time, in a lane for each rank, process or layer."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from stager.profiles.table import Floats
from stager.report.facts import Facts
from stager.report.layers import LIBRARIES, layer_names
from stager.report.timeline import rates

_MOST_LANES = 48


class Lanes(NamedTuple):
    by: str  # rank, process or layer
    labels: list[str]
    edges: Floats
    rates: Floats  # bytes a second, by lane, read or write, and step
    note: str = ""


def lanes(facts: Facts) -> list[Lanes]:
    return [each for each in (_by_user(facts), _by_layer(facts)) if each]


def _by_user(facts: Facts) -> Lanes | None:
    """Neighbours share a lane if there are many."""
    if (transfers := facts.run._transfers) is None:
        return None
    processes = facts.run._tables.processes.loc[transfers.processes]
    by = "rank" if facts.ranks > 1 and processes["rank"].notna().all() else "process"
    places, users = pd.factorize(processes["rank"] if by == "rank" else processes.index, sort=True)
    if len(users) < 2 or (processes["members"] > 1).any():
        return None
    each = -(-len(users) // _MOST_LANES)
    lane_of = np.zeros(transfers.processes.max() + 1, np.int64)
    lane_of[transfers.processes] = places // each
    labels = [f"{by} {user}{'+' * (each > 1)}" for user in users[::each]]
    return Lanes(by, labels, transfers.edges, rates(transfers, lane_of), f"A lane sums up to {each:,}." * (each > 1))


def _by_layer(facts: Facts) -> Lanes | None:
    run = facts.run
    if not run._tables.layers & LIBRARIES:
        return None
    calls = run.layers[["reads", "writes"]].sum(axis=1)
    names = [name for name in layer_names(run._tables.layers) if calls.get(name, 0) > 0]
    placed = {name: transfers for name in names if (transfers := run.filter(layer=name)._transfers)}
    if len(placed) < 2:
        return None
    step = max(transfers.edges[1] for transfers in placed.values())
    placed = {name: transfers.in_steps_of(step) for name, transfers in placed.items()}
    absent = " and ".join(name for name in names if name not in placed)
    note = f"The profile cannot tell when bytes moved in {absent}." * bool(absent)
    edges = next(iter(placed.values())).edges
    return Lanes("layer", list(placed), edges, np.concatenate([rates(each) for each in placed.values()]), note)
