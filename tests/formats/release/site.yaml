# A site's settings for stager. `stager slurm install` copies this file under its prefix; keep it root's own.
# `stager run` reads the same keys from $STAGER_CONFIG, ~/.config/stager/config.yaml or /etc/stager/site.yaml.
version: 1

# The off switch. With false, jobs that ask for staging read from the source and say so.
enabled: true

# Node-local folders, fastest first. A node skips those that it lacks, and any on a network file system.
# A path may hold $USER, $UID and the SLURM_ variables of a prolog, such as $SLURM_JOB_ID. stager makes its last part.
scratch:
  - path: /tmp
#   budget: 500GB       # for one job in this folder; the default is nine tenths of what is free
#   inodes: 2000000
# - path: /dev/shm      # counts as the job's memory, of which stager takes at most half

# The most that one job may take on one node, in all folders together. --stage-budget can only lower it.
# budget: 1TB

# What one job may ask of the shared file system, shared out among its nodes.
opens_per_second: 20000
bytes_per_second: 10GB

# A node-local folder in which each user's copies stay for later jobs. Make it like /tmp, with mode 1777.
# On the same file system as scratch, a cached file and a job's copy of it share their bytes.
# cache: /local/stager-cache
# cache_budget: 200GB   # for each user on each node; the default is half of what is free
# cache_days: 7         # since a file's last use

# Whether a job of several nodes that waits for a pack gets it through sbcast. --stage-broadcast overrides this.
# broadcast: false

# Where Darshan writes, in year/month/day folders or directly. A job's earlier runs are looked up here.
# darshan_logs: /lustre/logs/darshan

# The storage model of the learned policy, from `stager calibrate`.
# model: /etc/stager/model.json

# The partitions that take part; the default is all.
# partitions: [gpu, gpu-long]
