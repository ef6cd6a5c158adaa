"""A job that never imports stager, for a Python with the training frameworks. Usage: DATA RESULTS GROUP...

For each use of a DataLoader it notes what the job saw, the files that it read, and under stager the hints given.
"""

import itertools
import json
import logging
import multiprocessing
import os
import pickle
import random
import signal
import sys
import warnings
import zlib
from pathlib import Path

import numpy
import torch
from torch.utils import data

ROOT = Path(sys.argv[1])
COUNT = 240
NAMES = [f"{number % 3}/{zlib.crc32(bytes([number])):08x}" for number in range(COUNT)]
PATHS = [f"{ROOT}/images/{name}.jpg" for name in NAMES]
hinted, read, leads, calls = [], [], [], []


def make_files():
    for number, name in enumerate(NAMES):
        for path in (f"images/{name}.jpg", f"masks/{name}.png", f"numbered/{number:05d}.bin"):
            (ROOT / path).parent.mkdir(parents=True, exist_ok=True)
            (ROOT / path).write_text(path)


def observer(name):
    """One of the observer's modules, which are not in `sys.modules`."""
    load = data.dataloader._BaseDataLoaderIter._next_index.__globals__["__builtins__"]["__import__"]
    return load(name, None, None, ())


def note_hints():
    writer = observer("stager.store.hint_queue").HintWriter
    announce, cancel = writer.announce, writer.cancel

    def noting_announce(self, paths):
        paths = list(paths)
        vars(self).setdefault("noted", []).extend(paths)
        if not any(self.noted is each for each in hinted):
            hinted.append(self.noted)
        announce(self, paths)

    def noting_cancel(self, count):
        if count:
            leads.append(count)
            del self.noted[-count:]
        cancel(self, count)

    writer.announce, writer.cancel = noting_announce, noting_cancel


def load(*paths):
    """A sample is the names of its files, with a draw in the process that loads it."""
    return [[Path(path).read_text() for path in paths], random.random(), torch.rand(1).item()]


class Listed(data.Dataset):
    def __init__(self, paths=PATHS):
        self.samples = [(path, 0) for path in paths]

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, number):
        return load(self.samples[number][0])


class Sized(data.Dataset):
    def __len__(self):
        return COUNT


class Pairs(Sized):
    def __init__(self):
        self.root, self.names = ROOT, numpy.array(NAMES)
        self.never_opened = [f"{ROOT}/numbered/{number:05d}.bin" for number in range(COUNT)]

    def __getitem__(self, number):
        name = self.names[number]
        return load(self.root / "images" / f"{name}.jpg", self.root / "masks" / f"{name}.png")


class Replaced(Listed):
    def __getitem__(self, number):
        image = self.samples[number][0]
        return load(image, image.replace("/images/", "/masks/").replace(".jpg", ".png"))


class Numbered(Sized):
    def __getitem__(self, number):
        return load(f"{ROOT}/numbered/{number:05d}.bin")


class Global(Sized):
    def __getitem__(self, number):
        return load(PATHS[number])


class Record:
    __slots__ = ("file",)

    def __init__(self, file):
        self.file = file


class Annotated(Sized):
    """As COCO: a list of ids, and their records elsewhere."""

    def __init__(self):
        self.ids = [7 * number + 1000 for number in range(COUNT)]
        self.index = {"images": {key: Record(f"{NAMES[place]}.jpg") for place, key in enumerate(self.ids)}}

    def __getitem__(self, number):
        return load(os.path.relpath(ROOT / "images" / self.index["images"][self.ids[number]].file))


class ReadByC(Listed):
    def __getitem__(self, number):
        storage = torch.from_file(self.samples[number][0], size=len("images/0/12345678.jpg"), dtype=torch.uint8)
        return [[bytes(storage.tolist()).decode()]]


class Computed(Sized):
    def __init__(self):
        self.paths = PATHS

    def __getitem__(self, number):
        return load(self.paths[(number * 7 + 3) % COUNT])


class Watchful(list):
    """Notes each call that reaches it."""

    def __getitem__(self, number):
        calls.append("item")
        return super().__getitem__(number)

    def __len__(self):
        calls.append("length")
        return super().__len__()

    def __getattribute__(self, name):
        calls.append(name)
        return super().__getattribute__(name)


class Guarded(Sized):
    def __init__(self):
        self.paths = Watchful(PATHS)

    def __getattribute__(self, name):
        calls.append(name)
        return super().__getattribute__(name)

    def __getitem__(self, number):
        return load(self.paths[number])


DATASETS = {
    "listed": Listed,
    "pairs": Pairs,
    "replaced": Replaced,
    "numbered": Numbered,
    "global": Global,
    "annotated": Annotated,
    "read by C": ReadByC,
    "split": lambda: data.random_split(Pairs(), [200, 40])[0],
    "concatenated": lambda: data.ConcatDataset([Listed(PATHS[:100]), Listed(PATHS[100:])]),
    "guarded": Guarded,
    "computed": Computed,
}


class Yielding(Sized):
    def __iter__(self):
        order = list(range(COUNT))
        random.shuffle(order)
        for number in order:
            calls.append("yield")
            yield number


class Slicing:
    def __iter__(self):
        order = numpy.random.permutation(COUNT)
        for start in range(0, COUNT, 8):
            yield order[start : start + 8]


class Bucketing:
    def __iter__(self):
        order, batches = torch.randperm(COUNT).tolist(), []
        while order:
            batches.append([order.pop() for _ in range(min(random.randint(5, 11), len(order)))])
        yield from batches


class Drawing(Sized):
    def __iter__(self):
        for _ in range(COUNT):
            yield random.randrange(COUNT)


SAMPLERS = {
    "sequential": lambda: {},
    "replacement": lambda: {"sampler": data.RandomSampler(PATHS, replacement=True)},
    "generator": lambda: {"shuffle": True, "generator": torch.Generator().manual_seed(3), "drop_last": True},
    "weighted": lambda: {"sampler": data.WeightedRandomSampler(range(1, COUNT + 1), COUNT)},
    "subset": lambda: {"sampler": data.SubsetRandomSampler(list(range(COUNT - 1, 30, -1)))},
    "distributed": lambda: {"sampler": data.DistributedSampler(PATHS, num_replicas=2, rank=1)},
    "single": lambda: {"shuffle": True, "batch_size": 1},
    "yielding": lambda: {"sampler": Yielding()},
    "slicing": lambda: {"batch_sampler": Slicing(), "batch_size": 1},
    "bucketing": lambda: {"batch_sampler": Bucketing(), "batch_size": 1},
    "drawing": lambda: {"sampler": Drawing()},
}


def loader(dataset=None, kind=data.DataLoader, **options):
    return kind(Listed() if dataset is None else dataset, **{"batch_size": 8, "collate_fn": list, **options})


def take(batches, most=None):
    seen = []
    for batch in itertools.islice(batches, most):
        read.extend(f"{ROOT}/{name}" for sample in batch for name in sample[0])
        leads.append(sum(map(len, hinted)) - len(read))
        seen.append([batch, torch.rand(1).item()])
    return seen


def epochs(batches):
    return take(batches) + take(batches)


def outcome(use, *arguments, **options):
    for seed in (torch.manual_seed, numpy.random.seed, random.seed):
        seed(0)
    for notes in (hinted, read, leads, calls):
        notes.clear()
    seen = use(*arguments, **options)
    states = [zlib.crc32(torch.get_rng_state().numpy()), numpy.random.rand(), random.random()]
    hints = [os.path.abspath(path) for path in itertools.chain(*hinted)]
    return {"job": [seen, states, calls[:]], "read": read[:], "hinted": hints, "lead": max(leads, default=0)}


def left_early():
    batches = loader(shuffle=True, num_workers=2, persistent_workers=True)
    return take(batches, 9) + take(batches)


def plain():
    results = {name: outcome(lambda f=make: epochs(loader(f(), shuffle=True))) for name, make in DATASETS.items()}
    results |= {name: outcome(lambda f=make: epochs(loader(**f()))) for name, make in SAMPLERS.items()}
    results["numbered in order"] = outcome(lambda: epochs(loader(Numbered(), batch_size=20)))
    results["forked"] = outcome(lambda: epochs(loader(Pairs(), shuffle=True, num_workers=2)))
    spawned = {"num_workers": 1, "multiprocessing_context": "spawn", "persistent_workers": True}
    results["spawned"] = outcome(lambda: epochs(loader(Pairs(), shuffle=True, **spawned)))
    return results | {"left early": outcome(left_early)}


def resumed(workers):
    from torchdata.stateful_dataloader import StatefulDataLoader

    first, second = (loader(kind=StatefulDataLoader, shuffle=True, num_workers=workers) for _ in range(2))
    seen, iterator = take(first), iter(first)
    seen += take(iterator, 7)
    checkpoint = pickle.dumps(first.state_dict())
    seen += take(iterator)
    second.load_state_dict(pickle.loads(checkpoint))
    seen += epochs(second)
    return [seen, json.dumps([pickle.loads(checkpoint), second.state_dict()], default=torch.Tensor.tolist)]


def accelerated(**settings):
    from accelerate import Accelerator, DataLoaderConfiguration

    accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(data_seed=7, **settings))
    batches = accelerator.prepare(loader(shuffle=True))
    return epochs(batches) + take(accelerator.skip_first_batches(batches, 3))


def lightning_fit(options, folder):
    import lightning
    from lightning.pytorch.plugins.environments import LightningEnvironment
    from lightning.pytorch.strategies import DDPStrategy

    class StartedRanks(LightningEnvironment):
        creates_processes_externally = True

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

        def train_dataloader(self):
            return loader(**options())

        def training_step(self, batch):
            seen.extend(take([batch]))
            return self.weight.sum()

    seen, checkpoint = [], f"{folder}/lightning.ckpt"
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False)
    for last_epoch, start in ((2, None), (3, checkpoint)):
        strategy = DDPStrategy(cluster_environment=StartedRanks())
        trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy=strategy, max_epochs=last_epoch, **quiet)
        trainer.fit(Model(), ckpt_path=start)
        trainer.save_checkpoint(checkpoint)
    return seen


def told_under_accelerate():
    from accelerate.data_loader import prepare_data_loader

    sys.path.append(str(Path(__file__).parents[2]))
    from stager import torch as staged

    staged.HintWriter.announce = lambda self, paths: hinted.append(list(paths))
    batches = loader(Computed(), sampler=staged.StagedSampler(data.RandomSampler(PATHS), computed_paths()))
    return epochs(prepare_data_loader(batches, num_processes=2, process_index=1))


def computed_paths():
    return [PATHS[(number * 7 + 3) % COUNT] for number in range(COUNT)]


def ranks():
    """Under torchrun."""
    torch.distributed.init_process_group("gloo")
    folder = Path(sys.argv[2]).parent
    lightning_fit(dict, folder)  # the imports of a first fit draw from `random`, so they come before any seed
    return {
        "resumed": outcome(resumed, 0),
        "resumed with workers": outcome(resumed, 2),
        "accelerate": outcome(accelerated),
        "accelerate split": outcome(accelerated, split_batches=True),
        "accelerate seedable": outcome(accelerated, use_seedable_sampler=True),
        "accelerate stateful": outcome(accelerated, use_stateful_dataloader=True),
        "lightning": outcome(lightning_fit, lambda: {"shuffle": True}, folder),
        "lightning wraps": outcome(lightning_fit, SAMPLERS["yielding"], folder),
        "accelerate told": outcome(told_under_accelerate),
    }


class Preempted(Exception):
    pass


def preempt(number, frame):
    raise Preempted


def faults():
    """Each part of the observer fails in turn, and then a signal arrives inside it."""
    results = {}
    parts = [("learning", "find_patterns"), ("hinting", "find_order"), ("hinting", "path_of"), ("hinting", "_attach")]
    for name, member in parts:
        module = vars(observer(f"stager.client.observer.{name}")) if "STAGER_JOB" in os.environ else {member: None}
        whole, module[member] = module[member], lambda *arguments: 1 / 0
        results[f"broken {member}"] = outcome(lambda: epochs(loader(shuffle=True)))
        module[member] = whole
    if "STAGER_JOB" in os.environ:
        signal.signal(signal.SIGUSR1, preempt)
        observer("stager.client.observer.hinting").find_order = lambda *arguments: signal.raise_signal(signal.SIGUSR1)
        try:
            take(loader(shuffle=True))
        except Preempted:
            results["signal"] = "raised"
    return results


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    multiprocessing.set_start_method("fork")
    if "STAGER_JOB" in os.environ:
        note_hints()
    elif os.environ.get("RANK", "0") == "0":  # the other rank waits for it in init_process_group
        make_files()
    found = {}
    for group in sys.argv[3:]:
        found |= globals()[group]()
    Path(sys.argv[2] + os.environ.get("RANK", "")).write_text(json.dumps(found))
