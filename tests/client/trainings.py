"""Runs the example in each way in turn, so that torch is imported as seldom as can be."""

import contextlib
import io
import json
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import torch
import train_images

from stager.client.resolver import job_index

WAYS = {
    "no workers": ["--workers=0"],
    "fork": ["--start=fork"],
    "persistent": ["--start=fork", "--persistent"],
    "spawn": ["--start=spawn", "--persistent", "--workers=1"],
}


def losses(arguments):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        train_images.main([*sys.argv[1:], "--epochs=2", *arguments])
    return output.getvalue().splitlines()


def rank(number, folder):
    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=number, world_size=2)
    Path(folder, str(number)).write_text(json.dumps(losses(["--start=fork", "--workers=1"])))


def two_ranks():
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        ranks = [multiprocessing.get_context("fork").Process(target=rank, args=(number, folder)) for number in (0, 1)]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
        return [line for number in "01" for line in json.loads(Path(folder, number).read_text())]


def measured(train, *arguments):
    index = job_index()
    before = index.head.hits if index else 0
    return {"losses": train(*arguments), "hits": index.head.hits - before if index else 0}


if __name__ == "__main__":
    if not os.path.exists(sys.argv[1]):
        train_images.generate(draft := Path(f"{sys.argv[1]}.draft"), 400)
        draft.rename(sys.argv[1])
    torch.optim.SGD([torch.zeros(1)])  # its imports are slow too
    results = {"two ranks": measured(two_ranks)}
    print(json.dumps(results | {name: measured(losses, arguments) for name, arguments in WAYS.items()}))
