"""Finding or making the node's folder for a job's outputs, and holding a lease on it."""

import contextlib
import fcntl
import os
import time
import zlib
from collections.abc import Iterator

from stager.settings.request import scratch_at
from stager.store.scratch import choose_tiers
from stager.transfer.outputs import members, relay
from stager.transfer.outputs.folder import OutputFolder, folder_name
from stager.transfer.outputs.snapshot import wait_for_tick
from stager.transfer.outputs.tree import Tree, remove_tree
from stager.util.errors import StagerError, describe, say

_FURNISHING_SECONDS = 600


@contextlib.contextmanager
def opened(path: str, flags: int = os.O_RDONLY | os.O_CREAT) -> Iterator[int]:
    descriptor = os.open(path, flags | os.O_NOFOLLOW, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _make(path: str, destination: str, key: str, shared: Tree | None, job: str | None) -> None:
    folder = None
    try:
        folder = OutputFolder.make(path, destination, shared.identity if shared else os.urandom(6).hex(), key, job)
        if shared:
            relay.join(folder)
        else:
            wait_for_tick(items := folder.tree.furnish())
            folder.tree.journal.begin(items)
    except BaseException:
        if folder and not shared:
            folder.tree.discard()
        folder.remove() if folder else remove_tree(path)
        raise


def lease(path: str, destination: str, key: str, shared: Tree | None = None, job: str | None = None) -> int | None:
    """A shared lock on the folder, or None if it or its tree has just been removed."""
    with contextlib.suppress(FileExistsError):
        os.mkdir(path, 0o700)
    try:
        with opened(path, os.O_RDONLY) as held:
            if os.fstat(held).st_uid != os.geteuid():
                raise StagerError(f"{path} is in the way: it is another user's")
            fcntl.flock(held, fcntl.LOCK_SH)
            with opened(f"{path}/making") as making:
                fcntl.flock(making, fcntl.LOCK_EX)
                if not os.path.samestat(os.fstat(held), os.stat(path)):
                    return None
                if not os.path.exists(f"{path}/about.json"):
                    _make(path, destination, key, shared, job)
            return os.dup(held)
    except FileNotFoundError:
        if not os.path.isdir(destination) or not os.path.isdir(os.path.dirname(path)):
            raise
        return None


def _shared_tree(destination: str, job: str, scratch: str) -> Tree:
    """The first node to ask makes it, and the others wait for that."""
    deadline = time.monotonic() + _FURNISHING_SECONDS
    while time.monotonic() < deadline:
        if tree := members.find_tree(destination, job):
            if members.is_open(tree):
                return tree
            time.sleep(members.POLL_SECONDS)
            continue
        tree = Tree(destination, os.urandom(6).hex())
        try:
            os.symlink(tree.identity, members.pointer(destination, job))
        except FileExistsError:
            continue
        try:
            relay.furnish_shared(tree, scratch)
        except BaseException:
            tree.discard()
            os.unlink(members.pointer(destination, job))
            raise
    raise StagerError(f"no node has finished making {members.pointer(destination, job)}")


def _common_scratch(tree: Tree, own: str) -> str:
    """A stub leads to another node's file only if its target is the same path on both."""
    try:
        return choose_tiers(scratch_at(os.readlink(f"{tree.hidden}/scratch")))[0].path
    except FileNotFoundError:  # the last node has just left
        return own
    except StagerError as error:
        say(
            f"warning: {describe(error)}; this node uses {own}, so it and the others cannot open each other's new files"
        )
        return own


def take_folder(scratch: str, destination: str, key: str, job: str | None) -> tuple[OutputFolder, int]:
    """`key` is the same for all that share the node's folder, and `job` for all the nodes if there are several."""
    # Lightning resumes fully only under the path of the job before, so the key is in the name only if that is taken.
    usual = f"{zlib.crc32(os.fsencode(destination)):08x}"
    name = own = f"{usual}-{key}"
    if not os.path.exists(os.path.join(scratch, folder_name(own))):
        name = usual
    for _ in range(100):
        if shared := _shared_tree(destination, job, scratch) if job else None:
            name = key = shared.identity
            scratch = _common_scratch(shared, scratch)
        path = os.path.join(scratch, folder_name(name))
        if (held := lease(path, destination, key, shared, job)) is None:
            continue
        if (folder := OutputFolder(path)).key == key and folder.tree.destination == destination:
            return folder, held
        os.close(held)
        name = own
    raise StagerError(f"{path} keeps vanishing")
