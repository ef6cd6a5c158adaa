"""What a job asks of stager."""

import dataclasses
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from stager.settings.config import Config
from stager.util.errors import refuse_credentials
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
    budget: int | None = None
    wait: str = "none"
    check: str = "open"
    coherent_mounts: tuple[str, ...] = ()
    immutable: tuple[str, ...] = ()
    cache: str | None = None  # may hold variables, as in the site file
    cache_budget: int | None = None
    cache_days: float = Config.cache_days
    broadcast: bool = False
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

    def completed(self, config: Config) -> "Request":
        """With the configured model, cache and caps, and with a wait for a pack that is all there is of its files."""
        return dataclasses.replace(
            self,
            model=self.model or config.model,
            cache=self.cache or config.cache,
            cache_budget=config.cache_budget,
            cache_days=config.cache_days,
            coherent_mounts=config.coherent_mounts,
            immutable=config.immutable,
            opens_per_second=config.opens_per_second,
            bytes_per_second=config.bytes_per_second,
        )

    def as_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Request":
        fields = json.loads(text)
        fields["remap"] = [tuple(pair) for pair in fields["remap"]]
        return cls(**{name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()})  # type: ignore[arg-type]
