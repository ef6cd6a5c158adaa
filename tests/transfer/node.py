"""The real index, queue, window and native threads, with the test as both the job and the agent's clock."""

import os
import random
import time

from stager.job.session import Job
from stager.settings.request import Request, scratch_at
from stager.store.hint_queue import HintWriter
from stager.store.index import State
from stager.store.layout import make_further_tiers
from stager.store.manifest import Entry
from stager.store.table import publish_plan
from stager.transfer.engine import Engine
from stager.transfer.window import Window


def shuffled(items, seed):
    return random.Random(seed).sample(list(items), len(items))


class Node:
    def __init__(self, scratch, files, budget, planned=True, sizes_known=True, inodes=10**6):
        self.paths = [str(path) for path in files]
        self.job = Job.attach(Request(scratch=scratch_at(str(scratch)), budget=budget), "test")
        self.index = self.job.index
        self.index.tiers[0].inode_limit = inodes
        make_further_tiers(self.index)
        self.engine = None
        self.now = 0.0
        self.copied = []
        self.announcers = []
        if planned:
            self.plan(sizes_known)

    def plan(self, sizes_known=True):
        size = os.path.getsize if sizes_known else lambda path: None
        publish_plan(self.index, [Entry(os.fsencode(path), size(path)) for path in self.paths])
        self.engine = Engine(self.index)
        self.window = Window(self.index)

    def announce(self, numbers):
        announcer = HintWriter(self.index)
        announcer.announce(self.paths[number] for number in numbers)
        self.announcers.append(announcer)
        return announcer

    def settle(self):
        """Let the copier do all that it can."""
        quiet = 0
        while quiet < 3:
            self.now += 0.25
            for announcer in self.announcers:
                announcer.announce(())
            self.window.update(self.now)
            tasks = self.window.take(16, self.now)
            quiet = 0 if tasks else quiet + 1
            self.perform(tasks)

    def perform(self, tasks):
        self.engine.submit(tasks, 1)  # two would race for the last space
        self.copied += [task.number for task in tasks]
        while self.engine.outstanding:
            time.sleep(0.0005)
            for number, state in self.engine.collect():
                self.window.finished(number, state, self.now)

    def read(self, numbers, batch=8):
        """Gives the number of hits."""
        hits = 0
        for place, number in enumerate(numbers):
            if place % batch == 0:
                self.settle()
            if (descriptor := self.index.open(number, os.O_RDONLY)) is not None:
                with open(descriptor, "rb") as copy, open(self.paths[number], "rb") as source:
                    assert copy.read() == source.read()
                hits += 1
        return hits

    @property
    def local(self):
        return {number for number in range(len(self.paths)) if self.index.state(number) == State.READY}

    def close(self):
        if self.engine:
            self.engine.close()
        self.job.locks.close()
