"""Reading the job's objects without running its code: no property, `__getattr__`, `__getitem__` or `__str__` of its.

Even `isinstance` would ask an object for its `__class__`, so everything here goes by `type`.
"""

import bisect
import functools
import os
import pathlib
import sys
import types
from typing import Any

ABSENT = (LookupError, TypeError, ValueError, OverflowError)  # what a look-up raises that finds nothing

_BUILT_IN: tuple[Any, ...] = (list, tuple)
_LIBRARY_KINDS = {
    "numpy.ndarray": "array",
    "numpy.integer": "number",
    "torch.Tensor": "tensor",
    "pandas.DataFrame": "frame",
    "pandas.Series": "series",
    "torch.utils.data.Subset": "subset",
    "torch.utils.data.ConcatDataset": "concatenation",
}
_CODE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.MethodType, types.CodeType)


@functools.lru_cache(maxsize=1024)
def _kind(cls: type) -> str:
    for base in (int, str, bytes, list, tuple, dict, range):
        if issubclass(cls, base):
            return base.__name__
    if issubclass(cls, pathlib.PurePath) and cls.__module__.startswith("pathlib"):
        return "path"
    for full_name, name in _LIBRARY_KINDS.items():
        module, _, member = full_name.rpartition(".")
        library_class = vars(sys.modules[module]).get(member) if module in sys.modules else None
        if cls is library_class or (library_class and name == "number" and issubclass(cls, library_class)):
            return name
    return "code" if issubclass(cls, _CODE) else "object"


def kind(value: Any) -> str:
    return _kind(type(value))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=1024)
def _storage(cls: type) -> dict[str, Any]:
    """The interpreter's own descriptors for the slots and the `__dict__` of an instance."""
    members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    return {
        name: member
        for name, member in members.items()
        if type(member) is types.MemberDescriptorType
        or (name == "__dict__" and type(member) is types.GetSetDescriptorType)
    }


def attributes(value: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, member in _storage(type(value)).items():  # type: ignore[arg-type]
        try:
            found.update(member.__get__(value) if name == "__dict__" else {name: member.__get__(value)})
        except AttributeError:  # an empty slot
            continue
    return found


def item(container: Any, key: Any) -> Any:
    """Raises one of ABSENT where there is none."""
    name = kind(container)
    if name in ("list", "tuple"):
        return _BUILT_IN[name == "tuple"].__getitem__(container, key)
    if name == "dict" and dict.__contains__(container, key):
        return dict.get(container, key)
    if name == "series":
        return container.array[key]
    if name in ("range", "array", "frame") or (name == "tensor" and container.device.type == "cpu"):
        return container[key]
    raise LookupError(key)


def plain(value: Any) -> int | str | None:
    """The whole number or the text that `value` stands for."""
    name = kind(value)
    if name == "int":
        return int.__index__(value)
    if name == "str":
        return str.__str__(value)
    if name == "path" or type(value) is bytes:
        return os.fsdecode(value)
    if name == "number" or (name == "tensor" and not value.ndim and value.device.type == "cpu"):
        return number if type(number := value.item()) is int else None
    return None


def indices(batch: Any) -> list[int]:
    """The sample numbers in what a sampler yields. Raises TypeError if it holds anything else."""
    name = kind(batch)
    if name == "array" or (name == "tensor" and batch.device.type == "cpu"):
        return indices(batch.tolist())
    if name in ("list", "tuple", "range"):
        parts = list(item(batch, slice(None)))
        return parts if set(map(type, parts)) <= {int} else [number for part in parts for number in indices(part)]
    if isinstance(number := plain(batch), int):
        return [number]
    raise TypeError("not an index")


def locate(dataset: Any, index: int) -> tuple[Any, int]:
    """The data set that holds a sample, and its number there, through any Subset and ConcatDataset."""
    while True:
        if kind(dataset) == "subset":
            dataset, (index,) = dataset.dataset, indices(item(dataset.indices, index))
        elif kind(dataset) == "concatenation":
            part = bisect.bisect_right(dataset.cumulative_sizes, index)
            dataset, index = dataset.datasets[part], index - (dataset.cumulative_sizes[part - 1] if part else 0)
        else:
            return dataset, index


def class_name(value: Any) -> str:
    return type(value).__qualname__
