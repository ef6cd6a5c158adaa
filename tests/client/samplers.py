"""Run by a Python that has torch. Prints, for each kind of sampler, what it gave bare and wrapped."""

import copy
import itertools
import json
import os
import pickle
import random
import sys

import numpy
import torch
from torch.utils import data

from stager.client.resolver import job_index
from stager.store.hint_queue import CANCEL, HintReader
from stager.torch import StagedSampler

SIZE = 300
SAMPLES = list(range(SIZE))
PATHS = [f"/data/{number}" for number in SAMPLES]
shared = torch.Generator()


class Custom(data.Sampler):
    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return self.make()


class Logged(data.RandomSampler):
    """Its side effect must happen once for each epoch."""

    def __iter__(self):
        random.random()
        yield from super().__iter__()


class Reversed(data.RandomSampler):
    def __iter__(self):
        yield from reversed(list(super().__iter__()))


class SharedByProperty(data.RandomSampler):
    generator = property(lambda self: shared, lambda self, value: None)


def loop():
    for sample in numpy.random.permutation(SIZE):
        yield int(sample)


def endless():
    while True:
        yield from torch.randperm(SIZE, generator=shared)


KINDS = {
    "sequential": lambda: data.SequentialSampler(SAMPLES),
    "random": lambda: data.RandomSampler(SAMPLES),
    "shared generator": lambda: data.RandomSampler(SAMPLES, generator=shared),
    "several passes": lambda: data.RandomSampler(SAMPLES, num_samples=700),
    "several passes, shared": lambda: data.RandomSampler(SAMPLES, num_samples=700, generator=shared),
    "replacement": lambda: data.RandomSampler(SAMPLES, replacement=True),
    "replacement, shared": lambda: data.RandomSampler(SAMPLES, replacement=True, generator=shared),
    "subset": lambda: data.SubsetRandomSampler(SAMPLES[100:]),
    "weighted": lambda: data.WeightedRandomSampler(range(1, SIZE + 1), SIZE),
    "distributed": lambda: data.DistributedSampler(SAMPLES, num_replicas=2, rank=1),
    "batches": lambda: data.BatchSampler(data.RandomSampler(SAMPLES), 10, drop_last=False),
    "subclass": lambda: Logged(SAMPLES),
    "subclass with its own order": lambda: Reversed(SAMPLES),
    "generator behind a property": lambda: SharedByProperty(SAMPLES),
    "array": lambda: Custom(lambda: iter(numpy.random.permutation(SIZE))),
    "tensor": lambda: Custom(lambda: iter(torch.randperm(SIZE))),
    "array rows": lambda: Custom(lambda: iter(numpy.random.permutation(SIZE).reshape(-1, 10))),
    "tensor slices": lambda: Custom(lambda: iter(torch.randperm(SIZE).split(10))),
    "loop": lambda: Custom(loop),
    "endless": lambda: Custom(endless),
    "draw by draw": lambda: Custom(lambda: (random.randrange(SIZE) for _ in SAMPLES)),
}


def epochs(sampler, batches):
    """Three, of which the second is left early. Every stream is drawn from between the batches."""
    for seed in (torch.manual_seed, shared.manual_seed, numpy.random.seed, random.seed):
        seed(0)
    how = {"batch_sampler": sampler} if batches else {"sampler": sampler, "batch_size": 10}
    loader = data.DataLoader(SAMPLES, **how)
    order, draws = [], []
    for epoch, steps in enumerate((80, 3, 80)):
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        for batch in itertools.islice(loader, steps):
            order += batch.tolist()
            draws += torch.rand(1).item(), torch.rand(1, generator=shared).item(), numpy.random.rand(), random.random()
    return {"order": order, "draws": draws}


def announced(listener):
    """The samples that were announced and not taken back."""
    index = job_index()
    sample_of = {index.key(os.fsencode(path))[0]: sample for sample, path in enumerate(PATHS)}
    samples = []
    while records := listener.take(10**6):
        for key, opens, _ in records:
            if opens == CANCEL:
                del samples[-key:]
            else:
                samples.append(sample_of[key])
    return samples


def check_the_wrapper():
    inner = KINDS["distributed"]()
    sampler = StagedSampler(inner, PATHS)
    sampler.epoch = 5
    assert (len(sampler), sampler.num_replicas, inner.epoch) == (150, 2, 5)
    assert list(pickle.loads(pickle.dumps(sampler))) == list(copy.deepcopy(sampler)) == list(inner)
    StagedSampler(data.BatchSampler(inner, 10, drop_last=False), PATHS).sampler.set_epoch(6)
    assert inner.epoch == 6
    assert StagedSampler(KINDS["endless"](), PATHS)
    assert not hasattr(StagedSampler(KINDS["random"](), PATHS), "set_epoch")


if __name__ == "__main__":
    listener, results = HintReader(job_index()), {}
    for name, make in KINDS.items():
        batches = name in ("batches", "array rows", "tensor slices")
        bare, wrapped = epochs(make(), batches), epochs(StagedSampler(make(), PATHS), batches)
        results[name] = {"bare": bare, "wrapped": wrapped, "announced": announced(listener)}
    own = Custom(lambda: map(random.Random(1).randrange, [SIZE] * SIZE))
    bare, wrapped = epochs(own, False), epochs(StagedSampler(own, PATHS, read_ahead=True), False)
    results["read ahead"] = {"bare": bare, "wrapped": wrapped, "announced": announced(listener)}
    make = KINDS["replacement, shared"]
    bare, wrapped = epochs(make(), False), epochs(StagedSampler(make(), PATHS, read_ahead=True), False)
    results["not read ahead"] = {"bare": bare, "wrapped": wrapped, "announced": announced(listener)}
    check_the_wrapper()
    json.dump(results, sys.stdout)
