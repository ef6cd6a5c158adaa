"""Where a run's files are better off: `predict` for each file, and the report's advice on outputs."""

import os
import re
import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from stager.planning.frame import OF_OUTPUTS, prediction_frame
from stager.planning.model import Model
from stager.planning.model_file import load_model
from stager.planning.outputs import READS_ONLY, folder_sums, predict_writes, write_warnings
from stager.planning.prediction import storage_warnings
from stager.profiles import Profile, read_profile
from stager.profiles.access import access_features, parents_of, sharing
from stager.profiles.sizes import measure
from stager.report.findings import _NOTICEABLE, Finding
from stager.report.frames import Run
from stager.report.from_trace import trace_part
from stager.report.parts import HDF5, LAYERS, LIBC, MPI_IO, POSIX, STDIO, WRITE_BINS
from stager.report.rows import Rows, nullable
from stager.report.sources import read_sources
from stager.report.spool import Spool
from stager.report.tables import tabulate
from stager.report.wording import duration, share
from stager.settings.config import load_config
from stager.util.errors import StagerError, printable, say
from stager.util.mounts import is_mount_or_home, mounts_by_name
from stager.util.units import count, format_size

Path = str | os.PathLike[str]
_EVERY_LAYER = (1 << len(LAYERS)) - 1
_CLEARLY = 0.1  # of the time on shared storage
_CALIBRATE = "For the saving, give --model a model from stager calibrate."


def predict(source: Path | Sequence[Path], model: Path | None = None) -> pd.DataFrame:
    """A row for each file that the job read or wrote, by path. Without `model`, the one that the site file names.

    `attrs["warnings"]` says where the profile or the model is not to be trusted.
    """
    loaded = load_model(model or load_config().model)
    sources = [os.fspath(each) for each in ([source] if isinstance(source, str | os.PathLike) else source)]
    profile = measure(read_profile(sources))
    if found := profile.sources[len(sources) :]:
        run = _run_of(profile, found)
        outputs = outputs_of(run)
        outputs["crosses_nodes"] |= run.truncated  # what is missing may be another node's part
        tables = [_by_path(table, run, profile) for table in (access_of(run), outputs)]
    else:  # a list or a folder tells nothing of how its files are used
        tables = [pd.DataFrame(columns=["reads_per_open"]), pd.DataFrame(columns=[*OF_OUTPUTS, "empty"])]
    return prediction_frame(loaded, profile, *tables)


def _run_of(profile: Profile, found: Sequence[str]) -> Run:
    """`found` are the files of its logs, recordings and traces. The traces are parsed already."""
    spool, traced = Spool(), {path for trace in profile.traces for path in trace.read_from}
    parts = [trace_part(trace, spool) for trace in profile.traces]
    if logs := [path for path in found if path not in traced]:
        parts += (part for of_log in read_sources(logs, spool).values() for part in of_log)
    spool.flush()
    return Run(tabulate(parts, spool))


def _by_path(table: pd.DataFrame, run: Run, profile: Profile) -> pd.DataFrame:
    """Under the profile's names, which may have lost a `..`."""
    paths = run._tables.files["path"][table.index].tolist()
    spelt, free = set(paths), set(map(os.fsdecode, profile.files.path))
    for place, path in enumerate(paths):
        if path not in free and (plain := os.path.normpath(path)) in free and plain not in spelt:
            spelt.add(plain)
            paths[place] = plain
    return table.set_index(pd.Index(paths, dtype=object, name="path"))


def _sum(rows: Rows, *names: str) -> "pd.Series[Any]":
    """For each file; NA if any of its rows cannot tell."""
    sums, lacking = zip(*(rows.sums(name, "file") for name in names), strict=True)
    return pd.Series(nullable(np.sum(sums, axis=0), np.any(lacking, axis=0)))


def access_of(run: Run) -> pd.DataFrame:
    """PrismIO's features, by the file's number."""
    tables, records = run._tables, run._tables.records
    top, together = np.full(len(records.files), len(LAYERS)), tables.processes["members"].to_numpy() > 1
    lowest, highest = np.full(len(top), len(together)), np.full(len(top), -1)
    for batch in records.at(_EVERY_LAYER).batches():
        np.minimum.at(top, batch["file"], batch["layer"])
        np.minimum.at(lowest, batch["file"], np.where(together[batch["process"]], -1, batch["process"]))
        np.maximum.at(highest, batch["file"], batch["process"])
    names = ("opens", "writes", "syncs", "sequential_reads", "sequential_writes")
    counts = tables.files.assign(**{name: _sum(records, name) for name in names})
    counts["reads"] = _sum(records, "reads") - _sum(records, "empty_reads").fillna(0)

    sizes = _sum(records, "bytes_read", "bytes_written") / (counts["reads"] + counts["writes"]).replace(0, pd.NA)
    for layer in (MPI_IO, HDF5):
        calls = _sum(rows := records.at(1 << layer), "reads", "writes").replace(0, pd.NA)
        sizes = (_sum(rows, "bytes_read", "bytes_written").replace(0, pd.NA) / calls).fillna(sizes)
    # DFTracer sees MPI-IO and HDF5 only if it was built for them.
    sees_libraries = "DFTracer trace" not in tables.sources or (top <= MPI_IO).any()
    known = (top < LIBC) & (sees_libraries | (top == STDIO))
    mpi = records.at(1 << MPI_IO)
    counts = counts.assign(
        interface=pd.Categorical.from_codes(np.where(known, top, -1), pd.Index(LAYERS[: POSIX + 1])),
        collective_calls=_sum(mpi, "collective_reads", "collective_writes").where(known),
        views=_sum(mpi, "views").where(known),
        preallocations=_preallocations(run),
        transfer_size=sizes,
        lowest_user=lowest,
        highest_user=highest,
    )
    return access_features(counts[highest >= 0])


def _preallocations(run: Run) -> Any:
    """For each file, the calls that reserved space or set a size before its first write. Only a trace has them."""
    tables = run._tables
    if not all(source.endswith("trace") for source in tables.sources):
        return pd.Series(pd.NA, tables.files.index, "Int64")
    sizing = [number for number, name in enumerate(tables.functions) if re.search("allocate|truncate|set_size", name)]
    first_write, found = tables.records.extremes("first_write", np.fmin), np.zeros(len(tables.files), np.int64)
    for calls in tables.calls.at(_EVERY_LAYER).batches("function", "start") if sizing else ():
        early = np.isin(calls["function"], sizing) & (calls["start"] <= first_write[calls["file"]])
        np.add.at(found, calls["file"][early], 1)
    return pd.array(found, "Int64")


def outputs_of(run: Run) -> pd.DataFrame:
    """The counters of each file that was changed or may have been made `empty`, and who shares it; by its number."""
    tables = run._tables
    files = tables.files[tables.files["kind"] != "read-only"]
    empty = files["kind"] == "metadata-only"
    opened = tables.records.sums("opens", "file")[0][files.index] > 0
    files = files[~empty | (opened & ~files["path"].isin(parents_of(files["path"][~empty])))]
    records = tables.records.only(files.index)
    names = ("file", "process", "writes", "first_open", "last_write")
    uses = pd.DataFrame({name: records.column(name) for name in names})
    # A library's rows show every rank that shares a file, also where one of them makes the system calls for all.
    users = [records.at(1 << MPI_IO | 1 << HDF5).column(name) for name in names[:2]]
    uses = pd.concat([uses, pd.DataFrame(dict(zip(names, users, strict=False))).assign(writes=0)], ignore_index=True)
    files = files[files.index.isin(uses["file"])]
    files = files.assign(path=pd.Series(list(map(os.path.normpath, files["path"])), files.index, object))
    names = ("opens", "writes", "consecutive_writes", "syncs", "bytes_written")
    counts = pd.DataFrame({name: _sum(records, name)[files.index] for name in names})
    in_stdio, unclear = (_sum(records.at(1 << layer), "writes")[files.index] for layer in (STDIO, LIBC))
    return (
        counts.assign(
            path=files["path"],
            empty=files["kind"] == "metadata-only",
            writes=counts["writes"].fillna(0).astype(np.int64),
            small_writes=_sum(records, *WRITE_BINS[:2]),
            seconds=pd.Series(sum(records.sums(f"{name}_seconds", "file")[0] for name in ("write", "metadata"))),
            buffered=(2 * in_stdio > counts["writes"]).mask(unclear > 0),
        )
        .join(sharing(files["path"], uses, tables.processes))
        .reindex(files.index)
    )


def report_model(path: str | None) -> Model | None:
    """A report needs no model, so only one that the user names must load."""
    if path:
        return load_model(path)
    try:
        return load_model(of_site) if (of_site := load_config().model) else None
    except StagerError as error:
        say(f"the report goes on without a storage model: {error}")
        return None


def output_findings(run: Run, model: Model | None) -> list[Finding]:
    """Advice on the folder where it gains most, and on files that cannot leave shared storage."""
    if not run.totals["writes"] or pd.isna(run.totals["writes"]):
        return []
    outputs = outputs_of(run)
    in_memory = np.array([mount.in_memory for mount in mounts_by_name(outputs["path"])], bool)
    outputs = outputs[~in_memory]
    waited = outputs["seconds"] / outputs["writers"] / outputs["nodes"]
    columns = outputs[["crosses_nodes", "bytes_written"]].assign(files=outputs["writes"] > 0, waited=waited)
    if model and model.writes and len(outputs):
        columns = columns.join(predict_writes(model.writes, outputs[outputs["writes"] > 0]))
    folders = folder_sums(outputs, columns)
    folders = folders[(folders["waited"] > 0) & (folders["waited"] >= _NOTICEABLE * run.seconds)]
    folders = folders[np.array([not is_mount_or_home(os.fsencode(folder)) for folder in folders.index], bool)]
    found = [_stage_outputs(run, model, outputs, folders[folders["crosses_nodes"] == 0])]
    crossing = outputs[outputs["crosses_nodes"]]
    if len(barred := folders.index[folders["crosses_nodes"] > 0]):
        inside = tuple(f"{folder}/" for folder in barred)
        found.append(_crossing(crossing[[path.startswith(inside) for path in crossing["path"]]]))
    return [finding for finding in found if finding]


def _stage_outputs(run: Run, model: Model | None, outputs: pd.DataFrame, folders: pd.DataFrame) -> Finding | None:
    if not len(folders):
        return None
    gains = folders["shared_seconds"] - folders["local_seconds"] if "shared_seconds" in folders else folders["waited"]
    folder = str(gains.round(9).idxmax())
    sums = folders.loc[folder].to_dict()
    evidence = (
        f"Writing {format_size(sums['bytes_written'])} to {count(round(sums['files']), 'file')} in "
        f"{printable(folder)} took {duration(sums['waited'])}, {share(min(sums['waited'], run.seconds), run.seconds)} "
        "of the run."
    )
    if run.truncated or run._tables.doubtful:
        advice = "The profile is incomplete, so it cannot show that each file stays on one node. Profile a whole run."
        return Finding("note", "Outputs may be faster on the node's disk", evidence, advice)
    advice = (
        "In this profile no two nodes share a file there. Have the job write to $STAGER_OUTPUTS in place of that "
        "folder, and stager drains the files to it."
    )
    command = f"#SBATCH --stage-outputs={shlex.quote(folder)}" if folder.isprintable() else ""
    if not model or not model.writes:
        advice += " That gains nothing if the folder is on the node's disk already." * folder.startswith("/tmp/")
        advice += f" {READS_ONLY.capitalize()}." if model else f" {_CALIBRATE}"
        return Finding("note", "Outputs may be faster on the node's disk", evidence, advice, command)

    shared, local = sums["shared_seconds"], sums["local_seconds"]
    inside = outputs[[path.startswith(f"{folder}/") for path in outputs["path"]]]
    doubts = storage_warnings(model, inside["path"].tolist()) + write_warnings(model.writes, inside)
    evidence += f" The model expects {duration(shared)} on shared storage and {duration(local)} on the node's disk."
    evidence += "".join(f" Note that {printable(doubt)}." for doubt in doubts)
    if min(shared, sums["waited"]) - local < _CLEARLY * shared:
        advice = "Leave them there. Write less often or in larger pieces."
        return Finding("note", "The outputs would gain little on the node's disk", evidence, advice)
    advice += (
        f" That saves about {duration(min(shared, sums['waited']) - local)}. The drain takes about "
        f"{duration(sums['copy_seconds'])} beside the job, whose end waits for what is left."
    )
    return Finding("problem", "Outputs are faster on the node's disk", evidence, advice, command)


def _crossing(files: pd.DataFrame) -> Finding:
    example = printable(files["path"].iloc[int(files["seconds"].argmax())])
    return Finding(
        "note",
        "Some outputs must stay on shared storage",
        f"{count(len(files), 'file')}, such as {example}, may be used by several nodes. Where the profile "
        "names no hosts, each rank counts as a node.",
        "A node's disk is hidden from the others, so do not name a folder that holds them as --stage-outputs. "
        "A file for each rank, in a folder apart from these, could be staged.",
    )
