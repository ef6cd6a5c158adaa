"""One rank of a job that resumes from its newest sharded checkpoint, saves the next, and keeps only that: MEETING."""

import os
import shutil
import sys
from pathlib import Path

import torch
import torch.distributed.checkpoint as sharded

rank, folder = int(os.environ["SLURM_PROCID"]), Path(os.environ["STAGER_OUTPUTS"])
torch.distributed.init_process_group("gloo", f"file://{sys.argv[1]}", rank=rank, world_size=2)
step = max((int(path.parent.name[5:]) for path in folder.glob("step-*/.metadata")), default=0)
state = {f"part{each}": torch.zeros(100_000) for each in range(2)}
if step:
    sharded.load(state, checkpoint_id=folder / f"step-{step}")
print(f"rank {rank} resumes at {step} with", *(int(part.sum()) for part in state.values()), flush=True)
sharded.save({f"part{rank}": state[f"part{rank}"] + 1 + rank}, checkpoint_id=folder / f"step-{step + 1}")
if step and rank == 0:
    shutil.rmtree(folder / f"step-{step}")
torch.distributed.destroy_process_group()
