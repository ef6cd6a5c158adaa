"""Stage a job's files on node-local storage while the job runs."""

__version__ = "0.1.0"
