"""What a job asks of stager, and the one place where flags, config files and Slurm's facts are joined."""

import dataclasses
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from stager.settings.config import Config, Tier, layered_config, load_config
from stager.util.errors import StagerError, refuse_credentials
from stager.util.units import parse_size

ARRAY_JITTER_SECONDS = 2  # the longest `start_delay`


class Wait(NamedTuple):
    """How much must be local before the job starts: so many bytes, or this share of the plan."""

    size: int = 0
    share: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.size or self.share)


def parse_wait(text: str) -> Wait:
    word = text.strip().lower()
    if word in ("none", "all"):
        return Wait(share=float(word == "all"))
    if (match := re.fullmatch(r"(\d+(?:\.\d*)?)\s*%", word)) and float(match[1]) <= 100:
        return Wait(share=float(match[1]) / 100)
    try:
        return Wait(size=parse_size(word))
    except ValueError:
        raise ValueError(f"'{text}' is not none, all, a size such as 2GB, or a share up to 100%") from None


def history_root(environment: Mapping[str, str] = os.environ) -> str:
    state = environment.get("XDG_STATE_HOME", "")
    return os.path.join(state if os.path.isabs(state) else os.path.expanduser("~/.local/state"), "stager/history")


@dataclass(frozen=True)
class Request:
    manifest: str | None = None
    profiles: tuple[str, ...] = ()
    name: str | None = None  # under which the job is recorded, and found in the history
    array_task: int | None = None
    history: str = dataclasses.field(default_factory=history_root)  # whoever cleans up has another environment
    fallback_profiles: tuple[str, ...] = ()  # used if the history does not know the job
    work_folder: str = "/"  # what relative paths here start from
    policy: str = "small-files"
    model: str | None = None
    remap: tuple[tuple[str, str], ...] = ()
    scratch: tuple[Tier, ...] = ()  # none: it is to be found
    budget: int | None = None
    memory: int | None = None  # the job's limit on this node
    wait: str = "none"
    check: str = "open"
    coherent_mounts: tuple[str, ...] = ()
    immutable: tuple[str, ...] = ()
    cache: str | None = None  # may hold variables, as in the site file
    cache_budget: int | None = None
    cache_days: float = Config.cache_days
    broadcast: bool | None = None  # None: as the config says
    nodes: int = 1
    opens_per_second: float = Config.opens_per_second  # for the whole job
    bytes_per_second: int = Config.bytes_per_second
    start_delay: float = 0.0  # keeps the tasks of an array from all starting at once
    shared_plan: str | None = None  # where one node publishes the manifest for the others
    plans_for_all: bool = True
    status_file: str | None = None  # where this node's summary is kept
    keep: bool = False  # the copies outlive whoever asked for them

    def __post_init__(self) -> None:
        for name in (self.manifest or "", *self.profiles, *map("=".join, self.remap)):
            refuse_credentials(name)

    @property
    def manifest_path(self) -> str:
        return os.path.join(self.work_folder, os.path.expanduser(self.manifest or ""))

    @property
    def node_bandwidth(self) -> int:
        return max(self.bytes_per_second // self.nodes, 1)

    def as_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Request":
        fields = json.loads(text)
        fields["scratch"] = [Tier(**tier) for tier in fields["scratch"]]
        fields["remap"] = [tuple(pair) for pair in fields["remap"]]
        return cls(**{name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()})  # type: ignore[arg-type]


class Allocation(NamedTuple):
    """What Slurm says of the job. Sizes are bytes on each node."""

    nodes: int = 1
    array_task: int | None = None
    in_array: bool = False
    memory: int | None = None
    temporary_disk: int | None = None
    partition: str | None = None  # under the plugin only


def scratch_at(dest: str | None) -> tuple[Tier, ...]:
    """`--dest` is a plain path, where a tier's may hold variables."""
    return (Tier(dest.replace("$", "$$")),) if dest else ()


def resolve(flags: Request, allocation: Allocation, site_file: str | None = None) -> Request:
    """A flag overrides the config, except that it can only lower the budget."""
    config = layered_config(site_file)
    if not config.enabled:
        raise StagerError(f"staging is switched off in {config.path}")
    scratch = flags.scratch or config.scratch
    if allocation.partition is not None:  # the site decides where and whether the plugin stages
        site = load_config(site_file)
        scratch = site.scratch
        if site.partitions and allocation.partition not in site.partitions:
            names = ", ".join(site.partitions)
            raise StagerError(f"the site stages in {names}, and not in the partition {allocation.partition}")
    budgets = (allocation.temporary_disk if flags.budget is None else flags.budget, config.budget)
    same_names = ("cache_budget", "cache_days", "coherent_mounts", "immutable", "opens_per_second", "bytes_per_second")
    return dataclasses.replace(
        flags,
        **{name: getattr(config, name) for name in same_names},
        scratch=scratch,
        budget=min((size for size in budgets if size is not None), default=None),
        model=flags.model or config.model,
        cache=flags.cache or config.cache,
        broadcast=allocation.nodes > 1 and (config.broadcast if flags.broadcast is None else flags.broadcast),
        nodes=allocation.nodes,
        memory=allocation.memory,
        array_task=allocation.array_task,
        start_delay=ARRAY_JITTER_SECONDS * os.urandom(1)[0] / 255 if allocation.in_array else 0,
    )
