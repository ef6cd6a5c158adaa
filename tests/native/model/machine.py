"""Makes each call in a plain process and in a staged one, and demands the same answer.

A stranger, which stager cannot see, changes files too. Where docs/semantics.md promises less than the same answer,
a handle is `behind`, `untraced` or `lost`, or its opening is not `lockable`.
"""

import fcntl
import itertools
import os
import time
from dataclasses import dataclass

from hypothesis import event
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from tests.native.model.worlds import PLANNED

FILE_NAMES = st.sampled_from([*PLANNED, "hard", "target", "new", "moved/c", "sub/../a"])
FOLDER_NAMES = st.sampled_from(["sub", "other", "way", "moved"])
DATA = st.builds(bytes.__mul__, st.sampled_from([b"x", b"yz"]), st.sampled_from([1, 2500, 3000]))
SIZES = st.sampled_from([0, 10, 4096, 6000])
CHOICE = st.integers(0, 11)
STRANGER = -1
WRITER = CHOICE | st.just(STRANGER)
LOCKS = [fcntl.LOCK_EX, fcntl.LOCK_UN]
WRITING = [os.O_WRONLY, os.O_RDWR | os.O_CREAT, os.O_RDWR | os.O_TRUNC, os.O_WRONLY | os.O_APPEND]


@dataclass(eq=False)
class Opening:
    inode: int
    writes: bool
    lockable: bool = True  # not once it was forked or mapped unlocked
    flocked: bool = False


@dataclass(eq=False)
class Handle:
    process: tuple
    number: int
    opening: Opening
    mapped: bool = False
    behind: bool = False  # the stranger has changed the file, and a second may pass before that shows
    name_removed: bool = False  # so the attributes may be out of reach
    untraced: bool = False  # the stranger has moved or removed it
    lost: bool = False  # and it was written just before or after that


class Job(RuleBasedStateMachine):
    def __init__(self, worlds):
        super().__init__()
        self.worlds, self.calls = worlds, []
        self.folder, first = worlds.enter()
        self.processes, self.handles, self.numbers = [first], [], itertools.count()
        self.stranger = worlds.strangers(self.folder)

    def teardown(self):
        try:
            if self.worlds.seconds_waited < 15 and any(each.behind and not each.lost for each in self.handles):
                self.wait_a_second()
            self.look_through_every_handle()
            for name in PLANNED:
                self.look(0, name, "load")
        finally:
            for actor in itertools.chain(self.stranger, *self.processes):
                actor.line.close()

    def inode(self, name, look=os.stat):
        try:
            return look(self.folder / name).st_ino
        except OSError:
            return None

    def process(self, choice):
        return self.stranger if choice == STRANGER else self.processes[choice % len(self.processes)]

    def both(self, process, *call):
        plain, staged = (actor(*call) for actor in process)
        self.calls.append(([*self.processes, self.stranger].index(process), *call))
        if staged != plain:  # Hypothesis shows the steps only if a second try fails in the same place
            print(*(f"{call!r:.120}" for call in self.calls), sep="\n")
        assert staged == plain, call
        return plain

    def readers_of(self, inode):
        return [handle for handle in self.handles if handle.opening.inode == inode and not handle.opening.writes]

    def changed(self, process, name, in_place=True):
        for handle in self.readers_of(self.inode(name)):
            handle.behind |= process is self.stranger
            handle.lost |= handle.untraced and in_place

    def moving(self, process, handles):
        for handle in handles if process is self.stranger else ():
            handle.untraced = handle.name_removed = True
            handle.lost |= handle.behind or any(self.writers_of(handle.opening.inode))

    def writers_of(self, inode):
        return [handle for handle in self.handles if handle.opening.inode == inode and handle.opening.writes]

    def removing(self, process, name):
        readers = [*self.readers_of(self.inode(name, os.lstat)), *self.readers_of(self.inode(name))]
        self.moving(process, readers)
        for handle in readers:
            handle.name_removed = True

    def wait_a_second(self):
        time.sleep(1)
        self.worlds.seconds_waited += 1
        for handle in self.handles:
            handle.behind &= handle.mapped  # the agent refreshes those, and a busy machine may hold it up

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
            handle.opening.lockable &= handle.opening.flocked or handle.opening.writes

    @rule(who=CHOICE, name=FILE_NAMES, call=st.sampled_from(["load", "load_by_stdio", "stat", "lstat"]))
    def look(self, who, name, call):
        self.both(self.process(who), call, name)

    @rule(who=CHOICE, name=FILE_NAMES, flags=st.sampled_from([os.O_RDONLY] * 4 + [os.O_NOFOLLOW, *WRITING]))
    def open(self, who, name, flags):
        process, number, writes = self.process(who), next(self.numbers), flags in WRITING
        if self.both(process, "open", number, name, flags) is None:
            self.handles.append(Handle(process, number, Opening(self.inode(name), writes)))
            if writes:
                self.changed(process, name)

    @rule(who=WRITER, name=FILE_NAMES, mode=st.sampled_from(["wb", "ab", "r+b"]), data=DATA)
    def save(self, who, name, mode, data):
        self.both(self.process(who), "save", name, mode, data)
        self.changed(self.process(who), name)

    @rule(who=WRITER, name=FILE_NAMES, size=SIZES)
    def truncate(self, who, name, size):
        self.both(self.process(who), "truncate", name, size)
        self.changed(self.process(who), name)

    @rule(who=WRITER, name=FILE_NAMES, change=st.sampled_from([("chmod", 0o600), ("utime", (7, 7))]))
    def change_attributes(self, who, name, change):
        self.both(self.process(who), change[0], name, change[1])
        self.changed(self.process(who), name, in_place=False)

    @rule(who=WRITER, name=FILE_NAMES, then=st.none() | DATA)
    def unlink(self, who, name, then):
        self.removing(self.process(who), name)
        self.both(self.process(who), "unlink", name)
        if then:
            self.save(who, name, "wb", then)

    @rule(who=WRITER, old=FILE_NAMES, new=FILE_NAMES)
    def rename(self, who, old, new):
        self.removing(self.process(who), new)
        self.moving(self.process(who), self.readers_of(self.inode(old)))
        self.both(self.process(who), "rename", old, new)

    @rule(who=WRITER, old=FOLDER_NAMES, new=FOLDER_NAMES, successor=st.none() | FOLDER_NAMES)
    def rename_folder(self, who, old, new, successor):
        self.moving(self.process(who), [handle for handle in self.handles if not handle.opening.writes])
        self.both(self.process(who), "rename", old, new)
        if successor:
            self.both(self.process(who), "rename", successor, old)

    @rule(who=WRITER, call=st.sampled_from(["link", "symlink"]), old=FILE_NAMES, new=FILE_NAMES)
    def link(self, who, call, old, new):
        self.both(self.process(who), call, old, new)
        self.changed(self.process(who), old, in_place=False)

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
        if not (handle.mapped or handle.lost or (call == "read" and handle.behind)):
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
        handle.opening.lockable &= not handle.mapped or handle.opening.flocked
        if call == "close":
            self.handles.remove(handle)

    @precondition(lambda self: self.handles)
    @rule(which=CHOICE, call=st.sampled_from(["flock", "lockf"]), kind=st.sampled_from([fcntl.LOCK_SH] * 2 + LOCKS))
    def lock(self, which, call, kind):
        handle = self.handles[which % len(self.handles)]
        siblings = [each for each in self.readers_of(handle.opening.inode) if each.process is handle.process]
        needed = siblings if call == "lockf" else [handle]  # a record lock moves all of a process's descriptors
        if handle.mapped or any(each.name_removed or each.untraced or not each.opening.lockable for each in needed):
            return
        if self.both(handle.process, call, handle.number, kind) is None:
            handle.opening.flocked = call == "flock" and kind != fcntl.LOCK_UN
            handle.behind &= kind == fcntl.LOCK_UN

    @rule()
    def look_through_every_handle(self):
        for handle in self.handles:
            if handle.lost or handle.behind:
                event("not compared", "lost" if handle.lost else "behind")
                continue
            self.both(handle.process, "peek" if handle.mapped else "pread", handle.number)
            if not handle.mapped:
                self.both(handle.process, "read", handle.number, 7)
            if not (handle.mapped or handle.name_removed or handle.untraced):
                self.both(handle.process, "fstat", handle.number)
