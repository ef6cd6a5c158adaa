"""Stage a job's files on node-local storage while the job runs."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stager.resolver import Resolver, open, resolve

__version__ = "0.1.0"
__all__ = ["Resolver", "open", "resolve"]

_HOMES = {"Resolver": "resolver", "open": "resolver", "resolve": "resolver"}


def __getattr__(name: str) -> Any:
    """Each name loads its module when it is first used."""
    if name not in _HOMES:
        raise AttributeError(f"module 'stager' has no attribute '{name}'")
    globals()[name] = getattr(importlib.import_module(f"stager.{_HOMES[name]}"), name)
    return globals()[name]
