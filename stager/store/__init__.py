"""A job's folder on a node: the copies, their index, its locks, and the scratch space that holds it."""
