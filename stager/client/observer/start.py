"""Loads the observer apart from `sys.path` and `sys.modules`: the job may have another stager there, or none."""

import __future__

import builtins
import os
import types
from typing import Any

_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.dirname(__file__))))
_modules: dict = {}  # type: ignore[type-arg]


def _source(name: str) -> str:
    path = os.path.join(_ROOT, *name.split("."))
    return os.path.join(path, "__init__.py") if os.path.isdir(path) else f"{path}.py"


def _load(name: str) -> Any:
    """From source, so that no bytecode of another Python is written into the installation."""
    if name not in _modules:
        with open(_source(name), "rb") as file:
            code = compile(file.read(), file.name, "exec", __future__.annotations.compiler_flag)
        module = types.ModuleType(name)
        vars(module).update(__file__=file.name, __builtins__={**vars(builtins), "__import__": _import})
        exec(code, vars(module))
        _modules[name] = module
    return _modules[name]


def _import(name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0) -> Any:
    if not name.startswith("stager."):
        return __import__(name, scope, local, names, level)
    module = _load(name)
    for member in names:
        if not hasattr(module, member):
            setattr(module, member, _load(f"{name}.{member}"))
    return module


def start(watch_address: int) -> None:
    _load("stager.client.observer.hooks").install(watch_address)
