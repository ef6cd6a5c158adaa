"""The limits that several kinds of input share. docs/limits.md lists all."""

from stager.util.errors import StagerError

MAX_FILES = 50_000_000  # ImageNet-21k has 14 million
MAX_LINE = 32768  # a path of PATH_MAX bytes fits, even with every byte escaped
MAX_TEXT_BYTES = 8 << 30  # of all the paths together
MAX_JSON_BYTES = 8 << 20


class LimitError(StagerError):
    pass


def refuse_over(name: object, amount: int, limit: int, unit: str) -> None:
    if amount > limit:
        raise LimitError(f"{name}: over the limit of {limit:,} {unit}")


def read_small(path: str, limit: int = MAX_JSON_BYTES) -> bytes:
    with open(path, "rb") as file:
        content = file.read(limit + 1)
    refuse_over(path, len(content), limit, "bytes")
    return content
