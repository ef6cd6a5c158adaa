"""Everything that knows about Slurm: job facts, finding a job's profile, the plugin's helpers."""
