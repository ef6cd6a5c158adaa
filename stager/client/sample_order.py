"""Predicting what a sampler will yield, without running it or drawing from any of the job's random generators.

Running a sampler early would move its draws within the random stream, and running a copy of unknown code would repeat
its side effects. So only two things are run: a copy of a built-in iterator, and a replica of a library's sampler.
"""

import array
import copy
import operator
import sys
from collections.abc import Callable, Iterator
from typing import Any

_TORCH = "torch.utils.data.sampler"
_TORCHDATA = "torchdata.stateful_dataloader.sampler"

_BATCHING = {f"{_TORCH}.BatchSampler.__iter__", f"{_TORCHDATA}.BatchSampler.__iter__"}
_BUILT_IN_ITERATORS: tuple[type, ...] = (type(iter([])), type(iter(())), type(iter(range(0))))


def samples_in(item: Any) -> list[int]:
    """The sample numbers in what a sampler or a batch sampler yields."""
    try:
        return [operator.index(item)]
    except TypeError:
        if isinstance(item, list | tuple) or (hasattr(item, "ndim") and item.ndim):
            return [sample for part in item for sample in samples_in(part)]
        return []


def _full_name(definition: Any) -> str:
    return f"{getattr(definition, '__module__', '')}.{getattr(definition, '__qualname__', '')}"


def only_batches(sampler: Any) -> bool:
    """Whether it does nothing but cut the order of its attribute `sampler` into batches."""
    return _full_name(getattr(type(sampler), "__iter__", None)) in _BATCHING and "sampler" in vars(sampler)


def _clone(generator: Any) -> Any:
    clone = type(generator)(generator.device)
    clone.set_state(generator.get_state())
    return clone


def _clone_of_default() -> Any:
    return _clone(sys.modules["torch"].default_generator)


def _seeded_from_default() -> Any:
    torch, clone = sys.modules["torch"], _clone_of_default()
    return clone.manual_seed(torch.empty((), dtype=torch.int64).random_(generator=clone).item())


# The classes whose `__iter__` has no side effects, each with a way to clone the generator that it uses by default.
_REPLICABLE: dict[str, Callable[[], Any]] = {
    f"{_TORCH}.RandomSampler": _seeded_from_default,
    f"{_TORCH}.SubsetRandomSampler": _clone_of_default,
    f"{_TORCH}.WeightedRandomSampler": _clone_of_default,
    f"{_TORCHDATA}.RandomSampler": _clone_of_default,
    f"{_TORCHDATA}.StatefulDistributedSampler": _clone_of_default,
    "torch.utils.data.distributed.DistributedSampler": _clone_of_default,
    "accelerate.data_loader.SeedableRandomSampler": _clone_of_default,
}


def _replica(sampler: Any) -> Any:
    """An instance of the library's own class, so that no method of a subclass runs twice."""
    for base in sampler.__class__.__mro__:
        if stand_in := _REPLICABLE.get(_full_name(base)):
            replica, generator = object.__new__(base), getattr(sampler, "generator", None)
            vars(replica).update(vars(sampler), generator=stand_in() if generator is None else _clone(generator))
            return replica
    return None


def _is_copyable(iterator: Any) -> bool:
    """A NumPy array shares its kind of iterator with data sets, whose items must not be loaded."""
    if _full_name(iterator.__class__) == "builtins.iterator":
        return _full_name(type(iterator.__reduce__()[1][0])) == "numpy.ndarray"
    return iterator.__class__ in _BUILT_IN_ITERATORS


def is_known(sampler: Any) -> bool:
    """Whether its order is that of a library's class, which `predict_order` follows."""
    return _full_name(getattr(sampler.__class__, "__iter__", None)).removesuffix(".__iter__") in _REPLICABLE


def predict_order(sampler: Any, iterator: Iterator[Any]) -> Iterator[int] | None:
    """The samples that `iterator` is likely to yield. Call it just before the first, which is when samplers draw."""
    if _is_copyable(iterator):
        items = copy.copy(iterator)
    elif (replica := _replica(sampler)) is not None:
        items = iter(replica)
        if items.__class__ is iterator.__class__ and hasattr(items, "load_state_dict"):
            items.load_state_dict(iterator.state_dict())  # type: ignore[attr-defined]
        if len(replica) <= len(getattr(replica, "data_source", replica)):  # with more passes it may be all but endless
            return iter(array.array("q", items))  # frees the replica's list before the sampler draws its own
    else:
        return None
    return (sample for item in items for sample in samples_in(item))
