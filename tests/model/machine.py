"""Makes each call in a plain process and in a staged one, and demands the same answer.

Two limits in docs/limits.md are modelled, as `lost` and `unshared`. test_known_sequences.py shows that they are real.
"""

import itertools
import os
import time
from dataclasses import dataclass, field

from hypothesis import event
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from tests.model.worlds import PLANNED

FILE_NAMES = st.sampled_from([*PLANNED, "hard", "target", "new", "moved/c", "sub/../a"])
FOLDER_NAMES = st.sampled_from(["sub", "other", "way", "moved"])
DATA = st.builds(bytes.__mul__, st.sampled_from([b"x", b"yz"]), st.sampled_from([1, 2500, 3000]))
SIZES = st.sampled_from([0, 10, 4096, 6000])
CHOICE = st.integers(0, 11)
WRITING = [os.O_WRONLY, os.O_RDWR | os.O_CREAT, os.O_RDWR | os.O_TRUNC, os.O_WRONLY | os.O_APPEND]


@dataclass(eq=False)
class Opening:
    inode: int
    writes: bool
    holders: set = field(default_factory=set)
    unshared: bool = False  # it was rewritten while two processes held it, so each has its own offset


@dataclass(eq=False)
class Handle:
    process: tuple
    number: int
    opening: Opening
    mapped: bool = False
    behind: bool = False  # another process has opened the file to write since this one last ran
    name_removed: bool = False  # by another process, so the attributes may be out of reach
    lost: bool = False  # both happened, and no name may be left by which to find the new bytes


class Job(RuleBasedStateMachine):
    def __init__(self, worlds):
        super().__init__()
        self.worlds, self.calls = worlds, []
        self.folder, first = worlds.enter()
        self.processes, self.handles, self.numbers = [first], [], itertools.count()
        self.has_unplanned_name = {self.inode("hard")}

    def teardown(self):
        try:
            self.look_through_every_handle()
            for name in PLANNED:
                self.look(0, name, "load")
        finally:
            for actor in itertools.chain(*self.processes):
                actor.line.close()

    def inode(self, name, look=os.stat):
        try:
            return look(self.folder / name).st_ino
        except OSError:
            return None

    def process(self, choice):
        return self.processes[choice % len(self.processes)]

    def both(self, process, *call):
        plain, staged = (actor(*call) for actor in process)
        self.calls.append((self.processes.index(process), *call))
        if staged != plain:  # Hypothesis shows the steps only if a second try fails in the same place
            print(*(f"{call!r:.120}" for call in self.calls), sep="\n")
        assert staged == plain, call
        for handle in self.handles:
            handle.behind &= handle.process is not process
        return plain

    def readers_of(self, inode):
        return [handle for handle in self.handles if handle.opening.inode == inode and not handle.opening.writes]

    def rewritten(self, process, name):
        for handle in self.readers_of(self.inode(name)):
            handle.behind |= handle.process is not process
            handle.opening.unshared |= len(handle.opening.holders) > 1

    def removing(self, process, name):
        if (inode := self.inode(name, os.lstat)) is None:
            return
        is_last = os.lstat(self.folder / name).st_nlink <= 1 + (inode in self.has_unplanned_name)
        for handle in self.readers_of(inode):
            handle.name_removed |= is_last and handle.process is not process
            handle.lost |= is_last and handle.behind and handle.process is not process

    @initialize(names=st.lists(st.sampled_from(PLANNED), min_size=1, max_size=3))
    def start_with_a_reader_and_a_bystander(self, names):
        self.fork(0)
        for name in names:
            self.open(1, name, os.O_RDONLY)
        self.look_through_every_handle()

    @precondition(lambda self: len(self.processes) < 4)
    @rule(who=CHOICE)
    def fork(self, who):
        parent = self.process(who)
        self.both(parent, "lstat", ".")
        self.processes.append(child := tuple(actor.fork() for actor in parent))
        for handle in [handle for handle in self.handles if handle.process is parent]:
            self.handles.append(Handle(**vars(handle) | {"process": child}))
            handle.opening.holders.add(child)

    @rule(who=CHOICE, name=FILE_NAMES, call=st.sampled_from(["load", "load_by_stdio", "stat", "lstat"]))
    def look(self, who, name, call):
        self.both(self.process(who), call, name)

    @rule(who=CHOICE, name=FILE_NAMES, flags=st.sampled_from([os.O_RDONLY] * 4 + [os.O_NOFOLLOW, *WRITING]))
    def open(self, who, name, flags):
        process, number, writes = self.process(who), next(self.numbers), flags in WRITING
        if self.both(process, "open", number, name, flags) is None:
            self.handles.append(Handle(process, number, Opening(self.inode(name), writes, {process})))
            if writes:
                self.rewritten(process, name)

    @rule(who=CHOICE, name=FILE_NAMES, mode=st.sampled_from(["wb", "ab", "r+b"]), data=DATA)
    def save(self, who, name, mode, data):
        self.both(self.process(who), "save", name, mode, data)
        self.rewritten(self.process(who), name)

    @rule(who=CHOICE, name=FILE_NAMES, size=SIZES)
    def truncate(self, who, name, size):
        self.both(self.process(who), "truncate", name, size)
        self.rewritten(self.process(who), name)

    @rule(who=CHOICE, name=FILE_NAMES, change=st.sampled_from([("chmod", 0o600), ("utime", (7, 7))]))
    def change_attributes(self, who, name, change):
        self.both(self.process(who), change[0], name, change[1])

    @rule(who=CHOICE, name=FILE_NAMES, then=st.none() | DATA)
    def unlink(self, who, name, then):
        self.removing(self.process(who), name)
        self.both(self.process(who), "unlink", name)
        if then:
            self.save(who, name, "wb", then)

    @rule(who=CHOICE, old=FILE_NAMES, new=FILE_NAMES)
    def rename(self, who, old, new):
        self.removing(self.process(who), new)
        self.both(self.process(who), "rename", old, new)

    @rule(who=CHOICE, old=FOLDER_NAMES, new=FOLDER_NAMES, successor=st.none() | FOLDER_NAMES)
    def rename_folder(self, who, old, new, successor):
        self.both(self.process(who), "rename", old, new)
        if successor:
            self.both(self.process(who), "rename", successor, old)

    @rule(who=CHOICE, call=st.sampled_from(["link", "symlink"]), old=FILE_NAMES, new=FILE_NAMES)
    def link(self, who, call, old, new):
        self.both(self.process(who), call, old, new)

    @rule(name=st.sampled_from(PLANNED))
    def evict_and_announce(self, name):
        self.worlds.index.evict(self.worlds.numbers[name])
        self.both(self.processes[0], "announce", [name])

    @rule()
    def begin_step(self):
        self.worlds.index.begin_step()
        time.sleep(0.02)

    @precondition(lambda self: self.handles)
    @rule(which=CHOICE, call=st.sampled_from(["read", "write", "seek", "ftruncate"]), data=DATA, size=SIZES)
    def use(self, which, call, data, size):
        handle = self.handles[which % len(self.handles)]
        if not (handle.mapped or handle.lost or (call == "read" and handle.opening.unshared)):
            self.both(handle.process, call, handle.number, data if call == "write" else size)

    @precondition(lambda self: self.handles)
    @rule(which=CHOICE, call=st.sampled_from(["dup", "close", "map"]))
    def pass_on(self, which, call):
        handle = self.handles[which % len(self.handles)]
        if handle.mapped or (call == "map" and handle.opening.writes):
            return
        if call == "dup":
            self.handles.append(twin := Handle(**vars(handle) | {"number": next(self.numbers)}))
            self.both(handle.process, "dup", handle.number, twin.number)
            return
        self.both(handle.process, call, handle.number)
        handle.mapped = call == "map"
        if call == "close":
            self.handles.remove(handle)

    @rule()
    def look_through_every_handle(self):
        for handle in self.handles:
            if handle.lost or handle.opening.unshared:
                event("met a limit", "lost" if handle.lost else "unshared")
            if not handle.lost:
                self.both(handle.process, "peek" if handle.mapped else "pread", handle.number)
            if not (handle.lost or handle.mapped or handle.opening.unshared):
                self.both(handle.process, "read", handle.number, 7)
            if not (handle.mapped or handle.name_removed):
                self.both(handle.process, "fstat", handle.number)
