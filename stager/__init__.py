"""Stage a job's files on node-local storage while the job runs."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stager.client.hints import prefetch
    from stager.client.regions import profile
    from stager.client.resolver import Resolver, open, resolve
    from stager.report.frames import load_profile
    from stager.report.writers import predict

__version__ = "0.1.0"
__all__ = ["Resolver", "load_profile", "open", "predict", "prefetch", "profile", "resolve"]

_HOMES = {
    "Resolver": "client.resolver",
    "load_profile": "report.frames",
    "open": "client.resolver",
    "predict": "report.writers",
    "prefetch": "client.hints",
    "profile": "client.regions",
    "resolve": "client.resolver",
}


def __getattr__(name: str) -> Any:
    """Each name loads its module when it is first used."""
    if name == "torch":
        return importlib.import_module("stager.torch")
    if name not in _HOMES:
        raise AttributeError(f"module 'stager' has no attribute '{name}'")
    globals()[name] = getattr(importlib.import_module(f"stager.{_HOMES[name]}"), name)
    return globals()[name]
