"""One reader per kind of profile; all give the same per-file table."""

from stager.profiles.reading import read_profile
from stager.profiles.table import Files, Profile, Totals

__all__ = ["Files", "Profile", "Totals", "read_profile"]
