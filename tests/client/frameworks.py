"""Run by a Python that has the training frameworks. Prints what each use of one gave, bare and wrapped."""

import copy
import functools
import itertools
import json
import logging
import multiprocessing
import os
import pickle
import random
import sys
import tempfile
import warnings
import zlib
from pathlib import Path

import lightning
import numpy
import torch
from accelerate import Accelerator, DataLoaderConfiguration
from accelerate.data_loader import prepare_data_loader, skip_first_batches
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from torch.utils import data
from torchdata.stateful_dataloader import StatefulDataLoader
from torchdata.stateful_dataloader import sampler as stateful

from stager import torch as staged

SAMPLES = list(range(42))


class Hints:
    """In the announcer's place. A sample's path is its number, and `given` is all that was not taken back."""

    given = []  # noqa: RUF012

    def __init__(self, index):
        self.given.append(paths := [])
        self.paths, self.announce = paths, paths.extend

    def close(self, withdrawn):
        del self.paths[len(self.paths) - withdrawn :]

    def retry(self):
        pass


class OwnBatches(data.BatchSampler):
    def __iter__(self):
        return iter([batch[::-1] for batch in super().__iter__()])


class OwnOrder(data.Sampler):
    """A generator that draws from a shared stream as it goes."""

    def __iter__(self):
        for _ in SAMPLES:
            yield random.randrange(len(SAMPLES))

    def __len__(self):
        return len(SAMPLES)


def shuffling(**options):
    return data.RandomSampler(SAMPLES, **options)


def distributed(kind=data.DistributedSampler):
    return kind(SAMPLES, num_replicas=2, rank=1)


SAMPLERS = {
    "sequential": lambda: data.SequentialSampler(SAMPLES),
    "random": shuffling,
    "own generator": lambda: shuffling(generator=torch.Generator().manual_seed(5)),
    "weighted": lambda: data.WeightedRandomSampler(range(1, 43), 42),
    "distributed": distributed,
    "own order": OwnOrder,
    "batches": lambda: data.BatchSampler(shuffling(), 4, drop_last=True),
    "distributed batches": lambda: data.BatchSampler(distributed(), 4, drop_last=False),
    "own batches": lambda: OwnBatches(shuffling(), 4, drop_last=True),
}
STATEFUL_SAMPLERS = {
    "stateful random": lambda: stateful.RandomSampler(SAMPLES),
    "stateful replacement": lambda: stateful.RandomSampler(SAMPLES, replacement=True),
    "stateful distributed": lambda: distributed(stateful.StatefulDistributedSampler),
    "stateful batches": lambda: stateful.BatchSampler(stateful.RandomSampler(SAMPLES), 4, drop_last=False),
}


def make_loader(sampler, kind=data.DataLoader, **options):
    options["collate_fn"] = torch.tensor  # across ranks Lightning drops a plain BatchSampler, and loads single samples
    if isinstance(sampler, data.BatchSampler):
        return kind(SAMPLES, batch_sampler=sampler, **options)
    return kind(SAMPLES, sampler=sampler, batch_size=4, **options)


def batches(loader, most=None):
    """Each with a draw, so that a draw which moved shows."""
    return [[batch.tolist(), torch.rand(1).item()] for batch in itertools.islice(loader, most)]


def accelerate_rank(make, rewrap=None, **options):
    loader = prepare_data_loader(make_loader(make()), data_seed=7, **options)
    if rewrap:
        loader.set_sampler(rewrap(loader.get_sampler()))
    seen = batches(loader) + batches(loader)
    loader.set_epoch(5)
    return seen + batches(loader) + batches(skip_first_batches(loader, 2))


def accelerate_ranks(make, use_seedable_sampler):
    """Ranks with different seeds: only Accelerate's own synchronizing gives them one shuffle."""
    torch.manual_seed(100 + torch.distributed.get_rank())
    configuration = DataLoaderConfiguration(use_seedable_sampler=use_seedable_sampler, data_seed=7)
    accelerator = Accelerator(cpu=True, dataloader_config=configuration)
    assert accelerator.num_processes == 2
    loader = accelerator.prepare(make_loader(make()))
    return batches(loader) + batches(loader)


def resume(make, workers):
    first, second = (make_loader(make(), StatefulDataLoader, num_workers=workers) for _ in range(2))
    seen, iterator = batches(first), iter(first)
    seen += [next(iterator).tolist() for _ in range(3)]
    checkpoint = pickle.dumps(first.state_dict())
    seen += batches(iterator)
    second.load_state_dict(pickle.loads(checkpoint))
    seen += batches(second) + batches(second)
    return [seen, json.dumps([pickle.loads(checkpoint), second.state_dict()], default=torch.Tensor.tolist)]


def duplicates(make):
    loader = make_loader(make())
    return [batches(each) for each in (copy.deepcopy(loader), pickle.loads(pickle.dumps(loader)), loader)]


class Model(lightning.LightningModule):
    def __init__(self, make):
        super().__init__()
        self.weight, self.make, self.seen = torch.nn.Parameter(torch.zeros(1)), make, []

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())

    def train_dataloader(self):
        return make_loader(self.make())

    predict_dataloader = train_dataloader

    def training_step(self, batch):
        self.seen += batches([batch])
        return self.weight.sum()

    def predict_step(self, batch):
        self.seen += [*batches([batch]), list(self.trainer.predict_loop.current_batch_indices)]


class StartedRanks(LightningEnvironment):
    creates_processes_externally = True


def lightning_run(make, action, in_hook):
    """Lightning records the arguments of a batch sampler that is made in a hook, and rebuilds it from those."""
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    ranks = {"devices": 2, "strategy": DDPStrategy(cluster_environment=StartedRanks())}
    trainer = lightning.Trainer(
        accelerator="cpu", max_epochs=2, **quiet, **(ranks if torch.distributed.is_initialized() else {})
    )
    model = Model(make)
    getattr(trainer, action)(model, None if in_hook else make_loader(make()))
    return model.seen


def outcome(use):
    for seed in (torch.manual_seed, numpy.random.seed, random.seed):
        seed(0)
    seen = use()
    return {"seen": seen, "random": [zlib.crc32(torch.get_rng_state().numpy()), numpy.random.rand(), random.random()]}


def wrap(sampler):
    return staged.StagedSampler(sampler, SAMPLES)


def compare(bare, wrapped):
    Hints.given.clear()
    return {"bare": outcome(bare), "wrapped": outcome(wrapped), "hints": sum(map(len, Hints.given))}


def each_sampler(use, samplers=SAMPLERS, **choices):
    results = {}
    for (name, make), *values in itertools.product(samplers.items(), *choices.values()):
        options = dict(zip(choices, values, strict=True))
        run = functools.partial(use, **options)
        both = compare(functools.partial(run, make), functools.partial(run, lambda make=make: wrap(make())))
        results[f"{name} {options}"] = both | options | {"sampler": name}
    return results


def with_lightning(samplers=SAMPLERS):
    return each_sampler(lightning_run, samplers, action=("fit", "predict"), in_hook=(False, True))


def rank(number, folder):
    os.environ.update(RANK=str(number), LOCAL_RANK=str(number), WORLD_SIZE="2", LOCAL_WORLD_SIZE="2")
    os.environ.update(GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1")
    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=number, world_size=2)
    results = {
        "lightning": with_lightning(),
        "accelerate": each_sampler(accelerate_ranks, use_seedable_sampler=(False, True)),
    }
    Path(folder, str(number)).write_text(json.dumps(results))


def two_ranks():
    with tempfile.TemporaryDirectory() as folder:
        ranks = [multiprocessing.get_context("fork").Process(target=rank, args=(number, folder)) for number in (0, 1)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
        return [json.loads(Path(folder, number).read_text()) for number in "01"]


def one_process():
    both = (False, True)
    seedable = functools.partial(accelerate_rank, shuffling, num_processes=2, use_seedable_sampler=True)
    sharding = {"num_processes": (1, 2), "split_batches": both, "use_seedable_sampler": both}
    with_workers = {"random": shuffling} | STATEFUL_SAMPLERS
    return {
        "accelerate": each_sampler(accelerate_rank, **sharding, use_stateful_dataloader=both),
        "wrapped after prepare": {"random": compare(seedable, functools.partial(seedable, wrap))},
        "lightning": with_lightning(),
        "resume": each_sampler(resume, SAMPLERS | STATEFUL_SAMPLERS, workers=[0])
        | each_sampler(resume, with_workers, workers=[2]),
        "duplicates": each_sampler(duplicates, SAMPLERS | STATEFUL_SAMPLERS),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    staged.job_index, staged.HintWriter = object, Hints
    torch.optim.SGD([torch.zeros(1)])  # its imports are slow, so they come before the fork
    Path(sys.argv[1]).write_text(json.dumps({"ranks": two_ranks()} | one_process()))
