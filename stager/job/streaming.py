"""Publishing the first files of a long list or manifest, so that copying goes on while the rest is planned."""

import itertools
import os
import re

from stager.job.plans import manifest_entries
from stager.job.session import Job
from stager.settings.request import Request
from stager.store.index import INDEX_BYTES_PER_FILE
from stager.store.manifest import Entry, is_manifest
from stager.store.table import publish_start
from stager.util.errors import StagerError
from stager.util.limits import MAX_LINE, MAX_TEXT_BYTES
from stager.util.paths import is_url

FIRST_LINES = 16384  # which last a job for as long as it takes to plan a million more
_MOST_FILES_A_LINE = 4  # in a table's columns; more come from folders, whose sizes vary too much to reckon with
_ROOT = re.compile(rb"\nroot .*")


def _survey(path: str) -> tuple[int, int]:
    """The number of lines, and the length of a manifest's longest `root` line.

    No lines for what is no text, or has URLs: the copier's engine is chosen by the first files.
    """
    lines = longest_root = 0
    if os.path.isfile(path) and os.path.getsize(path) <= MAX_TEXT_BYTES:
        with open(path, "rb") as file:
            while block := file.read(1 << 20) + file.readline(MAX_LINE):
                if b"\0" in block or (b":" in block and b"://" in block):
                    return 0, 0
                lines += block.count(b"\n")
                longest_root = max([longest_root, *map(len, _ROOT.findall(b"\n" + block))])
    return lines, longest_root


def _start_of_list(job: Job, request: Request, path: str) -> tuple[list[Entry], int]:
    """Also gives how many files a line names. A policy that ranks files must see them all first."""
    from stager.planning.matching import needs_sizes
    from stager.planning.plan import make_plan
    from stager.planning.policy import load_policy
    from stager.profiles.reading import read_start_of_list

    policy = load_policy(request.policy)
    if policy.use_model or needs_sizes(policy) or not (profile := read_start_of_list(path, request.remap, FIRST_LINES)):
        return [], 0
    plan = make_plan(profile, policy, check_sizes=False)
    job.index.agent.size_limit = plan.size_limit or 0
    return list(plan.entries()), -(-len(profile.files) // FIRST_LINES)


def _start_plan(job: Job, request: Request) -> bool:
    sources = [request.manifest] if request.manifest else request.profiles
    if len(sources) != 1 or (request.shared_plan and not request.manifest):  # other nodes wait for the whole plan
        return False
    path = os.path.expanduser(sources[0])
    lines, longest_root = _survey(path)
    new_folders = [os.fsencode(new) for _, new in request.remap]
    if lines < 4 * FIRST_LINES or any(map(is_url, new_folders)):
        return False
    if not request.manifest:
        entries, files_a_line = _start_of_list(job, request, path)
    elif is_manifest(path):
        entries, files_a_line = list(itertools.islice(manifest_entries(job, request), FIRST_LINES)), 1
    else:
        return False
    if not entries or files_a_line > _MOST_FILES_A_LINE:
        return False
    files = (lines + 1) * files_a_line - len(entries)
    longest_folder = longest_root + max(map(len, new_folders), default=0)
    path_bytes = os.path.getsize(path) + files * max(longest_folder, *(len(entry.path) for entry in entries))
    tier = job.index.tiers[0]
    if files * INDEX_BYTES_PER_FILE + path_bytes > (tier.byte_limit - tier.bytes) / 2:
        return False
    publish_start(job.index, entries, request.immutable, (files, path_bytes))
    return True


def start_plan(job: Job, request: Request) -> bool:
    """False if the plan is to be made in one piece."""
    try:
        return _start_plan(job, request)
    except (StagerError, OSError):  # the whole list may be sound; if not, `load_plan` says so, to the other nodes too
        return False
