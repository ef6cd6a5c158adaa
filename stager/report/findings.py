"""What a run's I/O shows, in plain words: each finding has its evidence and what to do."""

import os
from typing import Literal, NamedTuple

import pandas as pd

from stager.installation import bundled
from stager.planning.classes import SMALL_FILE, SMALL_READ
from stager.report.facts import Facts
from stager.report.layers import LIBRARIES, layer_names
from stager.report.parts import ALL_RANKS
from stager.report.wording import duration, number, share
from stager.util.errors import printable
from stager.util.units import count, format_size

_MANY = 100  # files or calls; fewer make no pattern
_NOTICEABLE = 0.05  # of the run's time
_RECORD = "stager record -o DIR -- COMMAND"


class Finding(NamedTuple):
    level: Literal["problem", "caution", "note", "good"]
    title: str
    evidence: str
    advice: str
    command: str = ""


def findings(facts: Facts) -> list[Finding]:
    """Caveats about the profile come first, since they qualify the other findings."""
    futile = _staging_will_not_help(facts)
    reasons_to_stage = [_small_files(facts), _small_reads(facts), _read_again(facts), _read_by_many(facts)]
    found = [_truncated(facts), _staged(facts), futile, *([] if futile else reasons_to_stage)]
    found += [_metadata_bound(facts, futile is None), _in_libraries(facts), _imbalance(facts)]
    found += [_empty_reads(facts), _mapped(facts)]
    return [finding for finding in found if finding]


def _with_policy(policy: str) -> str:
    return f"stager run --name NAME --policy {policy} -- COMMAND"


def _from_source(files: pd.DataFrame) -> pd.DataFrame:
    """Those that no copy served."""
    return files[files["hits"].fillna(0) == 0]


def _negligible(facts: Facts, files: pd.DataFrame) -> bool:
    return not len(files) or bool(files["seconds"].sum() < facts.io_seconds / 10)


def _cost(facts: Facts, files: pd.DataFrame) -> str:
    seconds = files["seconds"].sum()
    return f"They took {duration(seconds)}, {share(seconds, facts.io_seconds)} of all time in I/O."


def _truncated(facts: Facts) -> Finding | None:
    run = facts.run
    if not run.truncated:
        return None
    seen = f"It names {count(len(run.files), 'file')}; how many more the job used is unknown, so totals are too low."
    if not run._tables.sources & {"recording", "Darshan log"}:
        advice = "Name the files of all ranks, trace a run that ends by itself, or use stager's recorder."
        return Finding(
            "caution", "The trace is incomplete", f"Part of it is missing or damaged. {seen}", advice, _RECORD
        )
    if not run._tables.from_darshan:
        evidence = f"The recorder ran out of space, or part of the recording is damaged. {seen}"
        return Finding("caution", "The recording is incomplete", evidence, "Record again, with more space.", _RECORD)
    return Finding(
        "caution",
        "The log is truncated",
        f"Darshan ran out of records. {seen}",
        f"Raise Darshan's limits with DARSHAN_CONFIG_PATH={bundled('configs/darshan.conf')}, or use stager's recorder, "
        "which has none.",
        _RECORD,
    )


def _staged(facts: Facts) -> Finding | None:
    hits, opens = facts.inputs["hits"].sum(), facts.inputs["opens"].sum()
    if not hits:
        return None
    served = facts.inputs[facts.inputs["hits"] > 0]
    evidence = (
        f"Copies served {number(hits)} of {count(opens, 'open')} of input files ({share(hits, opens)}), "
        f"on {number(len(served))} of {count(len(facts.inputs), 'file')}."
    )
    if hits >= 0.8 * opens:
        return Finding("good", "Most opens were served locally", evidence, "Nothing: the copies reach the job.")
    advice = (
        "The other files were not planned, did not fit the budget, or were opened before their copy was there. "
        "Check the plan with stager plan; --wait gives the copier a head start."
    )
    return Finding("caution", "Many opens still went to the source", evidence, advice)


def _staging_will_not_help(facts: Facts) -> Finding | None:
    run, inputs = facts.run, facts.inputs
    if run.truncated or run._tables.doubtful or facts.hits or _mapped(facts):
        return None  # what is missing from the profile may be just what hurts
    if not len(run.files):
        evidence = "It names no file that was used through POSIX or stdio, the only calls that stager can serve."
        advice = "If the job read files, check that this profile is of the process that read them."
        return Finding("note", "The profile holds no file I/O", evidence, advice)
    written = run.totals["bytes_written"]
    if not len(inputs):
        evidence = f"Apart from code, it read no file that it did not also write. It wrote {format_size(written)}."
    elif facts.waiting < _NOTICEABLE * run.seconds:
        evidence = (
            f"Opening and reading {count(len(inputs), 'input file')} took {duration(facts.waiting)}"
            f"{' on the busiest rank' * (facts.ranks > 1)}, {share(facts.waiting, run.seconds)} of the run's "
            f"{duration(run.seconds)}. No copy can save more than that."
        )
    elif len(facts.small_inputs) < _MANY and not (_small_reads(facts) or _read_again(facts) or _read_by_many(facts)):
        if facts.small_inputs["seconds"].sum() > inputs["seconds"].sum() / 2:
            return None
        evidence = (
            f"It read {format_size(inputs['bytes_read'].sum())} from {count(len(inputs), 'file')}. "
            "Most time went into large files, with few repeated or small reads. "
            "A copy must read the same bytes from the same storage."
        )
        advice = "A copy pays only if later jobs reuse it (--cache), or if the job computes long before it reads."
        return Finding("note", "Staging will hardly help here", evidence, advice)
    else:
        return None
    if run.times["write"] > facts.io_seconds / 2:
        advice = "Most I/O time went into writes, which copies of inputs do not speed up."
    else:
        advice = "Look for the time elsewhere, such as in decoding or computing."
    if _in_libraries(facts):
        advice = "Look first at the time that the I/O library takes."
    return Finding("note", "Staging inputs will not help here", evidence, advice)


def _small_files(facts: Facts) -> Finding | None:
    small = _from_source(facts.small_inputs)
    if len(small) < _MANY or len(small) < len(facts.inputs) / 5:
        return None
    estimated = bool(small["size"].isna().any())
    return Finding(
        "problem",
        "Many small files",
        f"{number(len(small))} of {count(len(facts.inputs), 'input file')} are below 2 MiB"
        f"{', judging by how far each was read' * estimated}. Their median is {format_size(small['length'].median())} "
        f"and their sum {format_size(small['length'].sum())}. {_cost(facts, small)}",
        "Each costs a round trip to shared storage, however small it is. Stage them: the first run learns which files "
        "the job reads. In a batch script, #SBATCH --stage-policy=small-files does the same.",
        _with_policy("small-files"),
    )


def _small_reads(facts: Facts) -> Finding | None:
    large = _from_source(facts.inputs[facts.inputs["length"] >= SMALL_FILE])
    files = large[(large["reads"] >= _MANY) & (large["bytes_read"] < large["reads"] * SMALL_READ)]
    if _negligible(facts, files):
        return None
    reads, jumps = files["reads"].sum(), (files["reads"] - files["consecutive_reads"]).sum(min_count=1)
    order = "" if pd.isna(jumps) else f" {share(jumps, reads).capitalize()} jumped to another offset."
    return Finding(
        "problem",
        "Small reads of large files",
        f"{count(len(files), 'file')} of 2 MiB or more took {count(reads, 'read')} of "
        f"{format_size(files['bytes_read'].sum() / reads)} on average.{order} {_cost(facts, files)}",
        "Read in larger pieces, or stage these files, so that each read waits only for local storage.",
        _with_policy("small-reads"),
    )


def _read_again(facts: Facts) -> Finding | None:
    inputs = _from_source(facts.inputs)
    length = inputs[["length", "extent"]].max(axis=1)
    files = inputs[(length > 0) & (inputs["bytes_read"] >= 1.5 * length * inputs["ranks"].fillna(1))]
    if _negligible(facts, files):
        return None
    read, held = files["bytes_read"].sum(), files["length"].sum()
    return Finding(
        "problem",
        "The same data is read again and again",
        f"{format_size(read)} came from {count(len(files), 'file')} with {format_size(held)} in all: "
        f"{read / max(held, 1):.1f} passes. {_cost(facts, files)}",
        "Unless the node's memory holds it all, every pass goes back to shared storage. A copy is fetched once.",
        _with_policy("small-files" if files["length"].max() < SMALL_FILE else "reread"),
    )


def _read_by_many(facts: Facts) -> Finding | None:
    inputs = _from_source(facts.inputs)
    files = inputs[((inputs["ranks"] > 1) & (inputs["bytes_read"] >= 1.5 * inputs["length"])).fillna(False)]
    if _negligible(facts, files):
        return None
    return Finding(
        "problem",
        "Several ranks read the same data",
        f"Up to {number(files['ranks'].max())} ranks read each of {count(len(files), 'file')}, "
        f"{format_size(files['bytes_read'].sum())} out of {format_size(files['length'].sum())}. {_cost(facts, files)}",
        "Staged, a file is fetched once for each node, however many ranks read it there.",
        _with_policy("reread"),
    )


def _metadata_bound(facts: Facts, staging_helps: bool) -> Finding | None:
    run = facts.run
    seconds = run.times.fillna(0)["metadata"]
    calls = run.operations[["opens", "stats", "seeks"]].dropna()
    # Darshan counts a sync's time as writing.
    syncs = 0 if run._tables.from_darshan else run.totals.fillna(0)["syncs"]
    busy = facts.io_seconds / max(facts.ranks, 1) >= _NOTICEABLE * run.seconds
    if seconds <= facts.io_seconds / 2 or calls.sum() + syncs < _MANY or not busy:
        return None
    if facts.hits > calls["opens"] / 2:
        return None  # local opens are quick, even where they outweigh local reads
    advice = "Use fewer, larger files, keep them open, and check for a file by opening it."
    if staging_helps and facts.inputs["metadata_seconds"].sum() > seconds / 2:
        advice = f"Staging answers opens and stats of input files on the node. Otherwise: {advice.lower()}"
    elif syncs and run.files["metadata_seconds"][run.files["syncs"].fillna(0) > 0].sum() > seconds / 2:
        advice = "Most of that went into files that were synced, which waits for the disk. Sync less often."
    made = ", ".join(
        count(int(n), name[:-1]) for name, n in zip([*calls.index, "syncs"], [*calls, syncs], strict=True) if n
    )
    return Finding(
        "problem",
        "Metadata takes more time than data",
        f"Opening, closing, seeking{', syncing' * bool(syncs)} and looking at files took {duration(seconds)}, "
        f"{share(seconds, facts.io_seconds)} of all time in I/O: {made}.",
        advice,
    )


def _in_libraries(facts: Facts) -> Finding | None:
    run = facts.run
    if not run._tables.layers & LIBRARIES:
        return None
    libraries = run.layers[run.layers.index.isin(layer_names(LIBRARIES))].dropna(subset="share_of_run")
    if libraries.empty:
        return None
    slowest = libraries.iloc[int(libraries["seconds"].argmax())]
    if slowest["seconds"] < 2 * facts.io_seconds or slowest["share_of_run"] < _NOTICEABLE:
        return None
    return Finding(
        "problem",
        f"{slowest.name} takes longer than the file system",
        f"Its calls took {duration(slowest['seconds'])} over all ranks, {share(slowest['share_of_run'])} of the run, "
        f"and {duration(slowest['metadata_seconds'])} of that was metadata. The calls that reached the file system "
        f"took {duration(facts.io_seconds)}.",
        "The rest goes into waiting for other ranks and passing data between them. Open, sync and set views less "
        "often, and check whether ranks reach collective calls together, or too few of them write for the others.",
    )


def _imbalance(facts: Facts) -> Finding | None:
    records = facts.run._tables.records
    if facts.ranks > 1:
        noun, peers, mean = "rank", facts.ranks, facts.io_seconds / facts.ranks
        seconds = facts.by_process(records).groupby("rank")["seconds"].sum().drop(ALL_RANKS, errors="ignore")
        # Of a record for all ranks, Darshan keeps the slowest one's time.
        for rows in records.batches("slowest_rank", "slowest_seconds"):
            known = rows["slowest_rank"] >= 0
            slowest = pd.Series(rows["slowest_seconds"][known]).groupby(rows["slowest_rank"][known]).sum()
            seconds = seconds.add(slowest, fill_value=0)
    else:  # compare the workers, and leave out a parent that reads a few files
        seconds = facts.input_processes["seconds"][facts.input_processes["reads"] >= _MANY]
        noun, peers, mean = "process", len(seconds), float(seconds.mean())
    if peers < 2 or not len(seconds):
        return None
    busiest, most = int(seconds.index[int(seconds.argmax())]), float(seconds.max())
    if most < 1.5 * mean or most - mean < _NOTICEABLE * facts.run.seconds:
        return None
    who = f"Rank {busiest}"
    if noun == "process":
        pid, host, source = (facts.run.processes[name].loc[busiest] for name in ("pid", "host", "source"))
        who = printable(f"Process {busiest} ({os.path.basename(source) if pd.isna(pid) else f'pid {pid} on {host}'})")
    return Finding(
        "problem",
        f"I/O is uneven between {'ranks' if noun == 'rank' else 'processes'}",
        f"{who} spent at least {duration(most)} in I/O, {most / mean:,.1f} times the mean of "
        f"{duration(mean)} over {count(peers, noun)}.",
        "Where they wait for each other, the slowest sets the pace. Share out files by bytes and not by number, and "
        "check whether one does the I/O for all or runs on a slow node.",
    )


def _empty_reads(facts: Facts) -> Finding | None:
    inputs = _from_source(facts.inputs)
    empty = facts.run._tables.records.only(inputs.index).sums("empty_reads", "process")[0].sum()
    reads = inputs["reads"].sum()
    if empty < _MANY or empty < reads / 10:
        return None
    return Finding(
        "caution",
        "Empty reads at the end of files",
        f"{count(len(inputs), 'input file')} took {count(reads, 'read')}, {reads / len(inputs):.1f} each, and "
        f"{number(empty)} of those ({share(empty, reads)}) returned nothing.",
        "The reader finds the end of a file by reading once more, which on shared storage can cost a round trip. "
        "Read exactly the file's size to avoid it. On a staged copy it costs next to nothing.",
    )


def _mapped(facts: Facts) -> Finding | None:
    unseen = facts.unseen
    if unseen["mmaps"].isna().all():
        if len(unseen) <= len(facts.inputs):
            return None
        evidence = f"{count(len(unseen), 'file')} show an open but no read or write. Darshan does not see mmap."
        return Finding("note", "Some reading may be hidden", evidence, "stager's recorder sees mappings.", _RECORD)
    if unseen["size"].sum() <= facts.inputs["bytes_read"].sum() / 10:
        return None
    return Finding(
        "note",
        "Some files are read through mmap",
        f"The job mapped {count(len(unseen), 'file')} of {format_size(unseen['size'].sum())} in all. What it read "
        "there, and how long it waited, is in none of these figures.",
        "Time a run with these files staged, and compare.",
        _with_policy("all"),
    )
