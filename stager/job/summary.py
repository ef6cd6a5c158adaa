"""What was staged and served on one node, and why files missed."""

import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from stager.job import waiting
from stager.store.index import FS_COHERENT, FS_FUSE, SCRATCH_ERROR, AgentState, Index, State, UnservedKind
from stager.util.atomic import replacing
from stager.util.errors import StagerError, printable, refuse_newer
from stager.util.limits import read_small
from stager.util.mounts import mounts_by_name
from stager.util.paths import common_folder
from stager.util.units import count, format_size
from stager.util.urls import store_of

VERSION = 1
_NOTICEABLE_NS = 500_000_000
FAILURES = (State.FAILED, State.MISSING, State.IRREGULAR, State.LOST)

_MISS_REASONS = {
    State.PLANNED: "not copied yet",
    State.COPYING: "not copied yet",
    State.READY: "not copied yet",
    State.REMOVING: "not copied yet",
    State.INVALIDATED: "changed by the job",
    State.CHANGED: "changed elsewhere",
    State.MISSING: "not found by the copier",
    State.FAILED: "could not be copied",
    State.NO_SPACE: "no room",
    State.IRREGULAR: "not a regular file",
    State.LOST: "the copy was gone",
    State.UNSETTLED: "written too recently",
    State.OTHER_NAME: "changed elsewhere",
    State.LOCKED: "locked by the job",
    State.OPENED_TO_CREATE: "opened with O_CREAT",
    State.OPENED_DIRECT: "opened with O_DIRECT (its rules differ on scratch)",
}
_FAILURE_REASONS = {State.IRREGULAR: "not a regular file", State.LOST: "its copy was deleted"}
_UNSERVED_REASONS = {
    UnservedKind.STATIC: "static",
    UnservedKind.SET_ID: "set-uid or set-gid",
    UnservedKind.NARROW: "32-bit",
    UnservedKind.SANITIZED: "thread or memory sanitizer",
}


class Summary(NamedTuple):
    hits: int = 0
    misses: int = 0
    staged_files: int = 0  # copies made or reused, including those freed since
    staged_bytes: int = 0
    failed_files: int = 0
    planned_files: int = 0
    planned_bytes: int = 0
    local_files: int = 0  # copies there now
    local_bytes: int = 0
    evicted_files: int = 0
    miss_reasons: dict[str, int] | None = None
    tiers: list[dict[str, Any]] | None = None
    remarks: list[str] | None = None
    warning: str = ""
    copying: bool = False
    finished: bool = False
    files_from_pack: int = 0
    files_from_cache: int = 0
    state: str = ""  # the agent's
    cause: str = ""  # if that is degraded
    source_opens: int = 0  # on shared storage, planned or not
    source_bytes: int = 0
    source_look_ups: int = 0
    waited_seconds: float = 0.0
    saved_seconds: float = 0.0
    check_seconds: float = 0.0  # that readers waited for the checks at their opens, summed over them

    def lines(self) -> Iterator[str]:
        if self.warning:
            yield f"warning: {self.warning}"
        if self.planned_files or self.staged_files:
            places = " and ".join(tier["path"] for tier in self.tiers or ())
            staged = f"{self.staged_files:,} of {count(self.planned_files, 'file')}"
            if self.evicted_files:
                staged = f"{count(self.staged_files, 'file')}, {self.local_files:,} at a time"
            origins = {"pack": self.files_from_pack, "cache": self.files_from_cache}
            spared = "".join(f", {files:,} from the {origin}" for origin, files in origins.items() if files)
            yield f"staged {staged} ({format_size(self.staged_bytes)}) in {places}{spared}"
        if opens := self.hits + self.misses:
            reasons = ", ".join(f"{number:,} {reason}" for reason, number in (self.miss_reasons or {}).items())
            served = f"served {self.hits:,} of {count(opens, 'open')} ({self.hits * 100 // opens}%) from local copies"
            yield f"{served}; misses: {reasons}" if reasons else served
        if self.source_opens or self.saved_seconds or self.waited_seconds >= 0.1:
            asked = f"{count(self.source_opens, 'open')} ({format_size(self.source_bytes)})"
            gain = (
                f"copies saved about {self.saved_seconds:.1f} s"
                if self.saved_seconds >= 0.05
                else "copies saved no time"
            )
            yield (
                f"shared storage still got {asked} and {count(self.source_look_ups, 'look-up')}, "
                f"for which processes waited {self.waited_seconds:.1f} s; {gain}"
            )
        yield from self.remarks or ()

    def as_json(self) -> str:
        return json.dumps({"version": VERSION, **self._asdict()}, indent=2) + "\n"

    def save(self, path: str) -> None:
        """For `stager status`. A full or missing state folder must not trouble the job."""
        with contextlib.suppress(OSError, StagerError):
            os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
            with replacing(path, "summary") as file:
                file.write(self.as_json().encode())

    @classmethod
    def load(cls, path: str) -> "Summary":
        try:
            fields = json.loads(read_small(path))
            refuse_newer(path, "summary", fields["version"], VERSION)
            summary = cls(**{name: fields[name] for name in cls._fields if name in fields})
            "".join(summary.lines())  # fails on a field of the wrong type
            return summary
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
            raise StagerError(f"{path}: not a summary that stager wrote") from None


def failures(index: Index, missing_too: bool = True) -> Iterator[str]:
    """Each file that could not be copied, with the cause."""
    for number, entry in enumerate(index.entries):
        if (state := index.state(number)) in FAILURES and (missing_too or state != State.MISSING):
            cause = _FAILURE_REASONS.get(State(state)) or os.strerror(entry.error & ~SCRATCH_ERROR)
            source = os.fsdecode(index.source_path(number))
            if state in (State.FAILED, State.LOST) and entry.error & SCRATCH_ERROR:
                cause = os.strerror(entry.error & ~SCRATCH_ERROR)
                cause = f"{cause} on {os.path.dirname(os.fsdecode(index.tiers[entry.tier].folder))}"
            elif state in (State.FAILED, State.MISSING) and not source.startswith("/"):
                from stager.util import urls

                cause = urls.cause(source, entry.error)
            yield f"{source}: {cause}"


def _why_no_hits(index: Index) -> str:
    head = index.head
    if not head.processes:
        return "no program loaded the preload library: it may be static, or in a container that drops LD_PRELOAD"
    if head.early_opens and not head.copied_files:
        return "the job ended before its files were copied; --wait or --stage-wait holds it back"
    return (
        "no planned file was opened for reading: the job may use other paths (see --remap, also for a container's), "
        "open files for writing too, or be a static or Go program"
    )


def _check_cost(index: Index) -> str:
    head = index.head
    path = os.fsdecode(index.source_path(head.slowly_checked))
    remedy = f"if the data never changes, `immutable: [{_data_folder(index, path)}]` in the config removes them"
    if index.entries[head.slowly_checked].file_system & (FS_COHERENT | FS_FUSE) == FS_FUSE:
        (mount,) = mounts_by_name([path])
        remedy += f"; if a plain stat there sees other nodes' writes, `coherent_mounts: [{mount.folder}]` spares most"
    return (
        f"{count(head.slow_checks, 'check')} at open kept readers waiting {head.check_ns / 1e9:.1f} s in all; {remedy}"
    )


def _data_folder(index: Index, path: str) -> str:
    """The folder that holds this file and the other planned ones of its mount, going by a sample."""
    numbers = range(0, index.head.entry_count, index.head.entry_count // 256 + 1)
    paths = [path, *(os.fsdecode(index.source_path(number)) for number in numbers)]
    if not path.startswith("/"):
        urls = [os.fsencode(each) for each in paths if store_of(each) == store_of(path)]
        return os.fsdecode(common_folder(urls)).rstrip("/")
    paths = [each for each in paths if each.startswith("/")]
    mounts = mounts_by_name(paths)
    return os.path.commonpath(
        [os.path.dirname(each) for each, on in zip(paths, mounts, strict=True) if on == mounts[0]]
    )


def _remarks(index: Index, states: dict[State, int], gone: int, learnt: bool) -> Iterator[str]:
    head, agent = index.head, index.agent
    if gone:
        yield f"left out {count(gone, 'file')} of earlier runs that can no longer be found"
    if head.outdated_members:
        yield (
            f"{count(head.outdated_members, 'file')} came from the source, having changed since being packed "
            "(chmod, touch and copying count too); `stager pack` brings a pack up to date"
        )
    if head.check_ns > _NOTICEABLE_NS:
        yield _check_cost(index)
    if unloaded := [printable(os.fsdecode(each.name)) for each in head.unserved if each.kind == UnservedKind.UNLOADED]:
        yield (
            f"the reads of {', '.join(unloaded)} were not seen, and so neither served nor learnt: "
            "a launcher replaced or cleared LD_PRELOAD; have it keep STAGER_JOB, and add its own library with "
            "`export LD_PRELOAD=LIBRARY:$LD_PRELOAD`"
        )
    if agent.state == AgentState.DEGRADED or (agent.first_run and not head.size):  # a message has said why
        return
    if unserved := [program for program in head.unserved if program.kind in _UNSERVED_REASONS]:
        names = (f"{printable(os.fsdecode(each.name))} ({_UNSERVED_REASONS[each.kind]})" for each in unserved)
        more = ", and perhaps more" if head.unserved[-1].kind else ""
        yield f"programs that cannot be served, and read the source: {', '.join(names)}{more}"
    if head.is_complete and head.entry_count and not head.hits and not any(head.misses) and not unloaded:
        yield f"no hits: {_why_no_hits(index)}"
    elif not head.is_complete and not agent.no_data_known:
        source = "it was planned from its history" if learnt else "its plan was ready"
        yield f"the job ended before {source}; --wait or --stage-wait holds it back"
    if states[State.NO_SPACE] or (head.is_complete and head.entry_count > agent.planned_files):
        yield f"not everything fitted in {format_size(sum(tier.byte_limit for tier in index.tiers))}"
    if agent.serial_source_ms > 1000:
        yield "the copier backed off: the source serves one request at a time, so one pass over it cannot be sped up"
    if agent.busy_cores_ms > 1000:
        yield f"the copier backed off for {agent.busy_cores_ms / 1000:.0f} s, while the job kept its cores busy"


def _fate_of(folder: str) -> str:
    try:
        os.stat(folder)
    except OSError as error:
        if not isinstance(error, FileNotFoundError):
            return f"failed ({error.strerror})"
    return "was deleted"


def summarise(index: Index, scratch_gone: bool = False, learnt: bool = False, budgeted: bool = True) -> Summary:
    """A plan that was `learnt` from earlier runs may well name files that are gone."""
    head, agent, states = index.head, index.agent, index.tally()
    gone = states[State.MISSING] if learnt else 0
    reasons: dict[str, int] = {}
    for missed, reason in _MISS_REASONS.items():
        if head.misses[missed]:
            reasons[reason] = reasons.get(reason, 0) + head.misses[missed]
    failed, state = sum(states[each] for each in FAILURES) - gone, index.agent_state()
    warning = ""
    needless = states[State.TOO_LARGE] + states[State.REMOVING] + states[State.OTHER_NAME] + gone
    if scratch_gone:
        warning = f"{index.folder} {_fate_of(index.folder)} while the job ran, so it went on from the source"
    elif failed:
        example = next(failures(index, missing_too=not learnt), "one")
        warning = f"{count(failed, 'file')} stayed on the source, such as {example}"
    elif states[State.NO_SPACE] and not budgeted and not agent.evicted_files:
        warning = f"no room for all files in {os.path.dirname(index.folder)}, so the rest stayed on the source"
    return Summary(
        hits=head.hits,
        misses=sum(reasons.values()),
        staged_files=head.copied_files,
        staged_bytes=head.copied_bytes,
        failed_files=failed,
        planned_files=agent.planned_files - needless if head.size else 0,
        planned_bytes=agent.planned_bytes,
        local_files=head.ready_files,
        local_bytes=head.ready_bytes,
        evicted_files=agent.evicted_files,
        files_from_pack=head.from_pack,
        files_from_cache=head.from_cache,
        check_seconds=round(head.check_ns / 1e9, 3),
        **waiting.account(index),
        miss_reasons=reasons,
        tiers=[
            {"path": os.path.dirname(os.fsdecode(tier.folder)), "bytes": tier.bytes, "hits": tier.hits}
            for tier in index.tiers
        ],
        remarks=[]
        if warning
        else [*_remarks(index, states, gone, learnt), *filter(None, [waiting.largest_cause(index, learnt)])],
        warning=warning,
        state=state.name.lower(),
        cause=agent.cause.decode(errors="replace") if state == AgentState.DEGRADED else "",
        copying=state < AgentState.IDLE,
    )
