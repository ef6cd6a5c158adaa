"""The variables that make a program read the copies."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence

from stager.installation import bundled
from stager.mirror import JOB_VARIABLE, RECORD_VARIABLE

PRELOAD_LIBRARY = "libstager-preload.so"
NOT_RECORDED = "nothing was recorded: the program used no file, or is static, or runs without LD_PRELOAD"


def loadable_library(folder: str) -> str:
    """LD_PRELOAD cannot quote, so a library under a name with a blank or colon goes by a link in `folder`."""
    library = bundled(PRELOAD_LIBRARY)
    if not re.search(r"[\s:]", library):
        return library
    link = os.path.join(folder, PRELOAD_LIBRARY)
    with contextlib.suppress(FileExistsError):
        os.symlink(library, link)
    return link


def _with_library(preloads: str, library: str) -> str:
    """Last, so that a profiler ahead of it goes on seeing the source paths."""
    others = [name for name in re.split(r"[\s:]+", preloads) if name and os.path.basename(name) != PRELOAD_LIBRARY]
    return ":".join([*others, library])


def preload_variables(base: Mapping[str, str], settings: Mapping[str, str], folders: Sequence[str]) -> dict[str, str]:
    """Loads the library with its `settings`, in Apptainer containers too, which must also see `folders`."""
    library = loadable_library(folders[0])
    binds = [*filter(None, base.get("APPTAINER_BIND", base.get("SINGULARITY_BIND", "")).split(",")), library, *folders]
    return {
        **settings,
        **{f"APPTAINERENV_{name}": value for name, value in settings.items()},
        "LD_PRELOAD": _with_library(base.get("LD_PRELOAD", ""), library),
        "APPTAINERENV_LD_PRELOAD": _with_library(base.get("APPTAINERENV_LD_PRELOAD", ""), library),
        "APPTAINER_BIND": ",".join(dict.fromkeys(binds)),
    }


def recorder_settings(folder: str, *, calls: bool = False, limit: int | None = None) -> dict[str, str]:
    """All of them, so that none is inherited from a job that started this one."""
    return {
        RECORD_VARIABLE: folder,
        f"{RECORD_VARIABLE}_CALLS": "1" if calls else "",
        f"{RECORD_VARIABLE}_LIMIT": "" if limit is None else str(limit),
    }


def job_variables(
    base: Mapping[str, str], folders: Sequence[str], preload: bool, recorder: Mapping[str, str]
) -> dict[str, str]:
    settings = {JOB_VARIABLE: folders[0]}
    return preload_variables(base, {**settings, **recorder}, folders) if preload else settings
