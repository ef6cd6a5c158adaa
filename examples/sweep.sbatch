#!/bin/bash
# An array that shares one plan, made beforehand with
#   stager plan /lustre/datasets/pets -o pets.manifest
# Each task starts once a fifth of the data is local.
#SBATCH --array=0-15
#SBATCH --stage-manifest=pets.manifest
#SBATCH --stage-budget=50GB
#SBATCH --stage-wait=20%
#SBATCH --stage-check=never

python train.py /lustre/datasets/pets --seed "$SLURM_ARRAY_TASK_ID"
