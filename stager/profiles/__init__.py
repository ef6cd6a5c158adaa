"""One reader per kind of profile; all give the same per-file table."""
