"""The variables that make a program read the copies."""

import contextlib
import os
import re
import time
import zlib
from collections.abc import Mapping, Sequence

from stager.installation import PACKAGE, PRELOAD_LIBRARY, bundled
from stager.store import memory_folder
from stager.store.index import JOB_VARIABLE, LIVE_SUFFIX, RECORD_VARIABLE, RECORDING, live_recording
from stager.util.errors import StagerError

OUTPUTS_VARIABLE = "STAGER_OUTPUTS"
FOLDER_VARIABLE = "STAGER_OUTPUT_FOLDER"  # for the preload library, the parent and `stager flush`
_CLOCK_REALTIME_COARSE = 5  # by which Linux stamps files; it lags the wall clock by up to a tick
NOT_RECORDED = "nothing was recorded: the program used no file, or is static, or runs without LD_PRELOAD"


def loadable_library(folder: str) -> str:
    """LD_PRELOAD cannot quote, so a library under a name with a blank or colon goes by a link in `folder`."""
    library = bundled(PRELOAD_LIBRARY)
    if not re.search(r"[\s:]", library):
        return library
    link = os.path.join(folder, PRELOAD_LIBRARY)
    if re.search(r"[\s:]", link):
        raise StagerError(f"LD_PRELOAD can name neither {library} nor a link in {folder}: both have a blank or colon")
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
    binds = [*filter(None, base.get("APPTAINER_BIND", base.get("SINGULARITY_BIND", "")).split(","))]
    # Another node's is not here, and Apptainer refuses to start without a folder that it is to bind.
    binds = [path for path in binds if not path.startswith(memory_folder.prefix())]
    binds += [path for path in (library, PACKAGE, *folders) if not re.search("[,:]", path)]  # its separators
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
        f"{RECORD_VARIABLE}_START": str(time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)),
    }


def share_recording(folder: str, job_folder: str) -> None:
    """A process records in one place only, so a job learns through a link from what `stager record` takes."""
    target = live_recording(os.path.realpath(folder))
    with contextlib.suppress(FileExistsError):
        os.symlink(target, f"{job_folder}/{RECORDING}/{zlib.crc32(os.fsencode(target)):08x}{LIVE_SUFFIX}")


def job_recorder(base: Mapping[str, str], job_folder: str, limit: int) -> dict[str, str]:
    """The settings of a job that is recorded for its history. Those of `stager record`, which has no limit, stand."""
    if os.path.isdir(folder := base.get(RECORD_VARIABLE, "")) and not base.get(f"{RECORD_VARIABLE}_LIMIT"):
        share_recording(folder, job_folder)
        return {}
    return recorder_settings(f"{job_folder}/{RECORDING}", limit=limit)


def job_variables(
    base: Mapping[str, str], folders: Sequence[str], preload: bool, recorder: Mapping[str, str]
) -> dict[str, str]:
    settings = {JOB_VARIABLE: folders[0]}
    return preload_variables(base, {**settings, **recorder}, folders) if preload else settings
