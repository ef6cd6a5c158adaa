"""Profile the I/O of training steps 5 to 9, and leave the start-up and the other steps out.

python profile_steps.py DATA_FOLDER steps                       # needs slurm-stager[dftracer]
stager record -o whole -- python profile_steps.py DATA_FOLDER steps
stager report steps -o steps.html
"""

import itertools
import sys
import time
from pathlib import Path

import stager

BATCH = 4


def load_batches(folder):
    """Stands in for a DataLoader."""
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    for start in range(0, len(paths), BATCH):
        yield [path.read_bytes() for path in paths[start : start + BATCH]]


def train(batches):
    for _ in batches:
        time.sleep(0.01)  # the GPU's turn


data_folder, profile_folder = sys.argv[1:]
batches = load_batches(data_folder)

train(itertools.islice(batches, 5))
with stager.profile(profile_folder) as recording:
    train(itertools.islice(batches, 5))
train(batches)

print(f"steps 5 to 9 are in {recording}")
