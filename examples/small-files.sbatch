#!/bin/bash
# One added line. The profile is found among the site's Darshan logs of this same command.
#SBATCH --job-name=train
#SBATCH --nodes=2
#SBATCH --stage-policy=small-files

srun python train.py /lustre/datasets/pets
