"""How each file was used: PrismIO's features, and who wrote beside whom. What a profile cannot tell is NA."""

import re
from typing import Any

import numpy as np
import pandas as pd

_NUMBER = re.compile(r"[0-9a-f]{8,}|\d+")


def access_features(counts: pd.DataFrame) -> pd.DataFrame:
    """From a row of counters for each file. `interface` is the highest layer that the profile shows."""
    opens, calls = counts["opens"].clip(lower=1), counts["reads"] + counts["writes"]
    # Half of all random calls go back. So does an open's first, in some profiles.
    back = calls - counts["sequential_reads"] - counts["sequential_writes"] - opens
    folders = counts.groupby(folders_of(counts["path"]))
    return pd.DataFrame(
        {
            "kind": counts["kind"],
            "interface": counts["interface"],
            "collective": counts["collective_calls"] > 0,
            "file_view": counts["views"] > 0,
            "fsync": counts["syncs"] > 0,
            "fsync_per_write": (counts["writes"] > 0) & (counts["syncs"] >= counts["writes"]),
            "preallocate": counts["preallocations"] > 0,
            "transfer_size": counts["transfer_size"],
            "unique_folder": folders["lowest_user"].transform("min") == folders["highest_user"].transform("max"),
            "reads_per_open": counts["reads"] / opens,
            "writes_per_open": counts["writes"] / opens,
            "random_access": 4 * back > calls,
        }
    )


def folders_of(paths: "pd.Series[Any]") -> "pd.Series[Any]":
    return _text([path.rpartition("/")[0] for path in paths], paths)


def parents_of(paths: "pd.Series[Any]") -> set[str]:
    """Every folder above any of them."""
    parents: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in parents:
            parents.add(path)
    return parents


def groups_of(paths: "pd.Series[Any]") -> "pd.Series[Any]":
    """Files whose paths differ only in their numbers, such as `out/step*/rank*.bin`."""
    return _text([_NUMBER.sub("*", path) for path in paths], paths)


def _text(values: list[str], like: "pd.Series[Any]") -> "pd.Series[Any]":
    return pd.Series(values, like.index, object)  # pandas's own strings refuse names that are not UTF-8


def sharing(paths: "pd.Series[Any]", uses: pd.DataFrame, processes: pd.DataFrame) -> pd.DataFrame:
    """For each written file: its `group`, whether it `crosses_nodes`, and how many write at once on one node.

    `uses` has the file, process, writes, first_open and last_write of all who touched these files.
    """
    uses = uses.join(_placed(processes), on="process")
    by_file = uses.groupby("file")
    by_name = uses.groupby(_numbered(paths, uses))  # a file that was spelt in two ways has two numbers
    crossing = (by_name["node"].transform("nunique") > 1) | by_name["on_several_nodes"].transform("any")
    crosses = crossing.groupby(uses["file"]).any()
    groups = groups_of(paths)
    writing = uses[(uses["writes"] > 0) | (by_file["writes"].transform("max") <= 0)]  # of an empty file, who made it
    writing = writing.assign(group=_numbered(groups, writing), folder=_numbered(folders_of(paths), writing))
    hosts = writing.groupby("group")["host"].transform("nunique").clip(lower=1)
    writers = np.maximum(writing["group"].map(_side_by_side(writing)) / hosts, 1)
    sharers = _members(writing, ["file"]) / writing.groupby("file")["host"].transform("nunique").clip(lower=1)
    neighbours = _members(writing, ["group", "folder", "host"]).where(sharers == 1, 1)
    columns = {"sharers": np.minimum(sharers, writers), "neighbours": np.minimum(neighbours, writers)}
    at_once = pd.DataFrame({"nodes": hosts, "writers": writers, **columns}).groupby(writing["file"]).max()
    return at_once.reindex(paths.index).fillna(1).assign(group=groups, crosses_nodes=crosses | _moved(paths, uses))


def _numbered(names: "pd.Series[Any]", uses: pd.DataFrame) -> Any:
    """For each use, a number that stands for its file's entry in `names`."""
    return pd.Series(pd.factorize(names)[0], names.index)[uses["file"]].to_numpy()


def _placed(processes: pd.DataFrame) -> pd.DataFrame:
    """A process whose host the profile does not name counts as a node of its own."""
    hosts = pd.Series(pd.factorize(processes["host"])[0], processes.index).where(processes["host"].fillna("") != "")
    nodes = hosts.fillna(-1 - processes.index.to_series())
    # Darshan has one more process for all the ranks of a log together.
    together = processes["members"] > 1
    of_log = nodes.mask(together).groupby(pd.factorize(processes["source"])[0])
    several = together & (of_log.transform("nunique") > 1)
    nodes = nodes.mask(together, of_log.transform("first"))
    columns = {"node": nodes, "on_several_nodes": several, "host": hosts.fillna(-1)}
    return processes[["rank", "members"]].assign(**columns)


def _members(writing: pd.DataFrame, keys: list[str]) -> "pd.Series[Any]":
    """For each row, the processes among the rows with the same keys."""
    members = writing["members"].where(~writing.duplicated([*keys, "process"]), 0)
    return members.groupby([writing[key] for key in keys]).transform("sum")


def _side_by_side(writing: pd.DataFrame) -> "pd.Series[Any]":
    """For each group: its ranks, or the most processes that wrote at one time, whichever is more."""
    spans = (
        writing.assign(end=writing["last_write"].fillna(writing["first_open"]))
        .groupby(["group", "process"])
        .agg(start=("first_open", "min"), end=("end", "max"), members=("members", "first"))
    )
    spans = spans.dropna().droplevel("process")
    steps = pd.concat([spans.assign(at=spans["start"]), spans.assign(at=spans["end"], members=-spans["members"])])
    active = steps.sort_values("at", kind="stable").groupby("group")["members"].cumsum()
    ranks = writing.groupby("group").agg(ranks=("rank", "nunique"), members=("members", "max"))
    return ranks.assign(active=active.groupby("group").max()).max(axis=1)


def _moved(paths: "pd.Series[Any]", uses: pd.DataFrame) -> "pd.Series[bool]":
    """The files in a folder that another node renamed."""
    nodes = uses.groupby("file")["node"].first()
    unwritten = uses.groupby("file")["writes"].max() <= 0
    renamers = dict(zip(paths[unwritten.index[unwritten]], nodes[unwritten], strict=True))

    def by_another(path: str, node: float) -> bool:
        while renamers and (path := path.rpartition("/")[0]):
            if renamers.get(path, node) != node:
                return True
        return False

    return pd.Series(list(map(by_another, paths, nodes[paths.index])), paths.index, bool)
