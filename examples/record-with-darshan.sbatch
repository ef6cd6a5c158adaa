#!/bin/bash
#SBATCH --job-name=record-with-darshan
#
# Records one run with Darshan, so that stager can plan the next:
#
#   sbatch --export=ALL,DARSHAN_LIBRARY=/path/to/libdarshan.so record-with-darshan.sbatch python train.py
#   stager plan darshan-JOBID -o train.manifest
set -euo pipefail

: "${DARSHAN_LIBRARY:?set it to the path of libdarshan.so}"
logs="$PWD/darshan-$SLURM_JOB_ID"

# Darshan loses a log whose folder is missing. Most builds add year/month/day, so allow for a job that runs for days.
for ahead in 0 1 2 3 4 5 6 7; do
    mkdir -p "$logs/$(date -d "+$ahead days" +%Y/%-m/%-d)"
done

# If your site's Darshan takes the folder from another variable, `darshan-config --log-path` names it.
export DARSHAN_LOGPATH="$logs"
# A worker that is killed leaves only its working log, which by default stays in the node's /tmp.
export DARSHAN_MMAP_LOGPATH="$logs"
export DARSHAN_ENABLE_NONMPI=1
# Run this with the Python that stager is installed in, or set the variable to your own copy of configs/darshan.conf.
DARSHAN_CONFIG_PATH="${DARSHAN_CONFIG_PATH:-$(python3 -c \
    'from stager.installation import bundled; print(bundled("configs/darshan.conf"))')}"
export DARSHAN_CONFIG_PATH
# Each process needs a log of its own.
unset DARSHAN_LOGFILE

LD_PRELOAD="$DARSHAN_LIBRARY${LD_PRELOAD:+:$LD_PRELOAD}" "$@"
