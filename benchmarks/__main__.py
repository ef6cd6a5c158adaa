"""python -m benchmarks [NAME ...] [OPTION ...]

Runs the named benchmarks, or all, and hands each the options; `NAME --help` lists them.
Exits 1 if a target was missed or a method failed.
"""

import importlib
import itertools
import pkgutil
import signal
import sys
from pathlib import Path
from types import ModuleType

from benchmarks.harness import BenchmarkError


def discover() -> dict[str, ModuleType]:
    """A benchmark is a module in this folder that has `main(argv) -> int`."""
    names = [info.name for info in pkgutil.iter_modules([str(Path(__file__).parent)]) if not info.name.startswith("_")]
    modules = {name: importlib.import_module(f"benchmarks.{name}") for name in names}
    return {name: module for name, module in modules.items() if hasattr(module, "main")}


def run(argv: list[str]) -> int:
    benchmarks = discover()
    names = list(itertools.takewhile(lambda word: not word.startswith("-"), argv))
    options = argv[len(names) :]
    if unknown := [name for name in names if name not in benchmarks]:
        print(f"no benchmark is named {unknown[0]}; there are {', '.join(benchmarks)}", file=sys.stderr)
        return 2
    if not names and {"-h", "--help"} & set(options):
        print(__doc__)
        for name, module in benchmarks.items():
            print(f"  {name:12}", (module.__doc__ or "").partition("\n")[0])
        return 0

    failed = []
    for name in names or benchmarks:
        try:
            status = benchmarks[name].main(options)
        except BenchmarkError as error:
            print(f"{name}: {error}", file=sys.stderr)
            status = 1
        if status:
            failed.append(name)
    if failed:
        print(f"missed a target or failed: {', '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # unwind, so that mounts are undone
    sys.exit(run(sys.argv[1:]))
