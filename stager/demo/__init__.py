"""`stager demo`: a real Darshan log of a synthetic job, the files that it names, and a job that reads them."""
