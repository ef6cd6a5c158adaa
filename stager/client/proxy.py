"""An object that passes for another: in `isinstance`, in its attributes, and in the protocols that it supports."""

from collections.abc import Callable
from typing import Any

# Python looks these up on the type, and a check such as `isinstance(sampler, Sized)` asks whether they are there.
_SPECIAL_METHODS = (
    "__bool__",
    "__contains__",
    "__getitem__",
    "__len__",
    "__length_hint__",
    "__next__",
    "__reversed__",
    "__setitem__",
)


class Proxy:
    __slots__ = ("__weakref__", "_stager_wrapped")
    _stager_wrapped: Any

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._stager_wrapped.__class__  # type: ignore[no-any-return]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stager_wrapped, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._stager_wrapped, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._stager_wrapped, name)

    def __dir__(self) -> list[str]:
        return dir(self._stager_wrapped)

    def __repr__(self) -> str:
        return repr(self._stager_wrapped)


def _forward(name: str) -> Callable[..., Any]:
    return lambda self, *arguments: getattr(self._stager_wrapped, name)(*arguments)


def make_proxy(base: type[Proxy], wrapped: Any, **members: Any) -> Any:
    """The one instance of a new subclass of `base`, with `members` and with the special methods that `wrapped` has."""
    kind = type(wrapped)
    special = {name: _forward(name) for name in _SPECIAL_METHODS if hasattr(kind, name) and not hasattr(base, name)}
    proxy: Proxy = object.__new__(type(kind.__name__, (base,), {"__slots__": (), **special, **members}))
    object.__setattr__(proxy, "_stager_wrapped", wrapped)
    return proxy
