"""Making a job's folder, which appears whole or not at all. See docs/formats.md."""

import contextlib
import os
import sys
import weakref
from collections.abc import Sequence

from stager.settings.request import Request
from stager.store import memory_folder
from stager.store.folders import draft_folder, remove_marked, require_ours
from stager.store.hint_queue import queue_size
from stager.store.index import RECORDING, AgentState, Index, TierUsage
from stager.store.locks import Locks
from stager.store.memory import memory_limit
from stager.store.scratch import Scratch, choose_tiers
from stager.util.errors import StagerError

REQUEST = "request.json"
MESSAGES = "messages"
_SMALLEST_RECORDING, _LARGEST_RECORDING = 8 * 2**20, 2**30  # at 400 bytes a file and process
_OWN_BLOCKS = 9  # the folders and small files that are made here


def _tier_usage(scratch: Scratch, folder: str) -> TierUsage:
    if len(os.fsencode(folder)) > 1000:
        raise StagerError(f"{scratch.path}: the name is too long for a scratch folder")
    block = os.statvfs(scratch.path).f_frsize
    return TierUsage(
        folder=os.fsencode(folder),
        device=os.stat(scratch.path).st_dev,
        block_size=block,
        byte_limit=scratch.byte_limit,
        inode_limit=scratch.inode_limit,
        bytes=_OWN_BLOCKS * block + queue_size(scratch.byte_limit),
        inodes=_OWN_BLOCKS + 2,
    )


def _recording_share(budget: int) -> int:
    return min(max(budget // 20, min(budget // 4, _SMALLEST_RECORDING)), _LARGEST_RECORDING)


def make_job_folder(
    request: Request, tiers: Sequence[Scratch], store: str, may_use_memory: bool = True
) -> Locks | None:
    """Returns the new folder's locks with the folder held, or None if another process made it first."""
    folders = [os.path.join(tier.path, store) for tier in tiers]
    with draft_folder(tiers[0].path) as draft, contextlib.ExitStack() as stack:
        for name in (*Locks.FILES, MESSAGES):
            os.close(os.open(f"{draft}/{name}", os.O_CREAT | os.O_WRONLY, 0o600))
        locks = Locks(draft, final_name=folders[0])
        locks.hold()
        for name in ("incoming", "queue"):
            os.mkdir(f"{draft}/{name}", 0o700)
        with open(f"{draft}/{REQUEST}", "w") as file:
            file.write(request.as_json())
        usages = [_tier_usage(*pair) for pair in zip(tiers, folders, strict=True)]
        recording_share = _recording_share(tiers[0].byte_limit)
        usages[0].bytes += recording_share if request.name else 0
        mapped = draft
        if may_use_memory and memory_folder.is_worthwhile(draft):
            mapped = stack.enter_context(memory_folder.made_for(folders[0]))
            weakref.finalize(locks, os.close, memory_folder.lease(mapped))  # the caller's own lease comes later
            for name in ("index", RECORDING):
                os.symlink(f"{mapped}/{name}", f"{draft}/{name}")
            memory = min(memory_limit(os.environ), request.memory or sys.maxsize, memory_folder.free_bytes())
            recording_share = min(recording_share, _recording_share(memory))
        os.mkdir(f"{mapped}/{RECORDING}", 0o700)
        Index.create(mapped, request.check, usages)
        Index(draft).head.recording_limit = recording_share
        if os.path.lexists(folders[0]):
            return None
        try:
            os.rename(draft, folders[0])
        except OSError:
            if os.path.lexists(folders[0]):
                return None
            raise
        return locks


def renew(index: Index, request: Request) -> None:
    """For a store that was kept: what is asked now counts, not what was asked when it was made."""
    with open(f"{index.folder}/{REQUEST}.new", "w") as file:
        file.write(request.as_json())
    os.replace(file.name, f"{index.folder}/{REQUEST}")
    agent, usage = index.agent, index.tiers[0]
    agent.state, agent.cause, agent.stalled = AgentState.CREATED, b"", False
    agent.messages_taken = os.path.getsize(f"{index.folder}/{MESSAGES}")
    if index.has_table():
        (free,) = choose_tiers(request.scratch, budget=request.budget)
        usage.byte_limit = free.byte_limit + (usage.bytes if request.budget is None else 0)
        usage.inode_limit = free.inode_limit + usage.inodes


def make_further_tiers(index: Index) -> None:
    """The agent's work, so that the tasks that share a folder do not race for it."""
    for tier in index.tiers[1:]:
        folder = os.fsdecode(tier.folder)
        if not index.head.copied_files:
            remove_marked(folder)
        if not os.path.lexists(folder):
            with draft_folder(os.path.dirname(folder)) as draft:
                os.symlink(index.folder, f"{draft}/first-tier")
                os.rename(draft, folder)
        require_ours(folder)
        os.makedirs(f"{folder}/incoming", 0o700, exist_ok=True)
