"""Helpers that know nothing of staging: errors, paths, units, file modes and mounts."""
