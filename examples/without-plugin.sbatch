#!/bin/bash
# For a cluster without the plugin. The four tasks on a node share one set of copies.
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4

srun stager run --profile /lustre/datasets/pets -- python train.py /lustre/datasets/pets
