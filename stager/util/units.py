"""Sizes as people type and read them."""

import re

_SIZE = re.compile(r"(\d+(?:_\d+)*(?:\.\d*)?|\.\d+)\s*(?:([kmgtp])(ib?|b)?|b|bytes?)?", re.IGNORECASE)


def parse_size(text: str | int) -> int:
    """`2MB` counts in powers of 1000; `2 MiB` and, as in Slurm, a bare `2m` count in powers of 1024."""
    match = _SIZE.fullmatch(str(text).strip())
    if not match:
        raise ValueError(f"'{text}' is not a size; write it like 500MB, 2GiB, 1.5g or a number of bytes")
    number, prefix, suffix = match.groups()
    base = 1000 if suffix in ("b", "B") else 1024
    unit: int = base ** ("kmgtp".index(prefix.lower()) + 1) if prefix else 1
    size = round(float(number) * unit) if "." in number and len(number) < 30 else int(number.split(".")[0]) * unit
    if size >= 2**63:
        raise ValueError(f"'{text}' is too large for a size")
    return size


def format_size(size: float) -> str:
    import humanize  # takes 4 ms, and this module is on the path to a job's start

    return humanize.naturalsize(size).replace("Byte", "byte")


def count(number: int, noun: str) -> str:
    """`1 file`, `1,024 files`."""
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('s') else 's'}"


def format_seconds(seconds: float) -> str:
    """`40 us`, `1.2 ms`, `35 s`, `2.5 h`."""
    units = (("h", 3600, 7200), ("min", 60, 120), ("s", 1, 1), ("ms", 1e-3, 1e-3))
    name, unit = next(((name, unit) for name, unit, least in units if abs(seconds) >= least), ("us", 1e-6))
    return f"{seconds / unit:,.{abs(seconds) < 9.95 * unit:d}f} {name}"
