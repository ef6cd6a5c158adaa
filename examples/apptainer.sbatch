#!/bin/bash
# stager hands its library and copies to Apptainer. The data must have the same path inside the container.
#SBATCH --stage-profile=/lustre/datasets/pets

srun apptainer exec --nv --bind /lustre train.sif python train.py /lustre/datasets/pets
