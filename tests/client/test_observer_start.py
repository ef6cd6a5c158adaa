"""How the observer gets into a job's Python. A stand-in for torch lets that be tried on several versions."""

import gc
import os
import sys
import weakref
from pathlib import Path

import pandas
import pytest

from stager.client.observer import hooks
from stager.client.observer.patterns import find_patterns, path_of
from tests.support.commands import run
from tests.support.needs import need

STAND_IN = {
    "torch/__init__.py": "import torch.utils.data",
    "torch/utils/__init__.py": "",
    "torch/utils/data/__init__.py": "from . import dataloader, sampler",
    "torch/utils/data/sampler.py": "",
    "torch/utils/data/dataloader.py": "from ._utils import fetch\nclass _BaseDataLoaderIter:\n def _next_index(_): ...",
    "torch/utils/data/_utils/__init__.py": "",
    "torch/utils/data/_utils/fetch.py": "class _MapDatasetFetcher:\n def fetch(_): ...",
    "sitecustomize.py": "",
}
IS_OBSERVED = """
import sys
sys.path.insert(0, ".")
import torch
draw = torch.utils.data.dataloader._BaseDataLoaderIter._next_index
if hasattr(draw, "__wrapped__"):  # what the first batch would load
    draw.__globals__["__builtins__"]["__import__"]("stager.client.observer.hinting", None, None, ())
assert not [name for name in sys.modules if "stager" in name and "editable" not in name]
print(hasattr(draw, "__wrapped__"))
"""
VIEW = """
import os, sys
open("torch/utils/data/dataloader.py").close()
print([sys.path, sorted(sys.modules), len(sys.meta_path), sys.modules["sitecustomize"].__file__])
print([item for item in os.environ.items() if "PYTHON" in item[0]])
"""


@pytest.fixture
def staged(stager, tmp_path, monkeypatch):
    for name, text in STAND_IN.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    return lambda *words: stager("run", "--profile", "torch", "--dest", tmp_path, *words).stdout


@pytest.mark.parametrize("version", ["3.9", "3.13"])
@pytest.mark.parametrize("flags", [[], ["-I", "-S"]])
def test_it_starts_in_a_python_that_has_no_stager(staged, version, flags):
    python = Path(os.environ.get("STAGER_TEST_TOOLS", "/"), f"../python{version}/bin/python")
    need(python.exists(), f"the prefix python{version} beside STAGER_TEST_TOOLS")
    for _ in ("from source", "from bytecode"):
        assert staged("--", python, *flags, "-c", IS_OBSERVED) == "True\n"


def test_it_is_off_without_the_preload_library(staged):
    assert staged("--no-preload", "--", sys.executable, "-c", IS_OBSERVED) == "False\n"


def test_a_python_without_torch_sees_nothing_of_it(staged, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert staged("--", sys.executable, "-c", VIEW) == run(sys.executable, "-c", VIEW).stdout


def test_a_torch_that_is_laid_out_otherwise_is_left_alone(staged, tmp_path):
    (tmp_path / "torch/utils/data/_utils/fetch.py").write_text("")
    assert staged("--", sys.executable, "-c", IS_OBSERVED) == "False\n"


def test_names_are_found_in_a_data_frame():
    class Table:
        def __init__(self):
            self.rows = pandas.DataFrame({"label": [n % 7 for n in range(99)], "id": [n * 31 for n in range(99)]})

    table = Table()
    opened = {f"/data/{n % 7}/img_{n * 31:06d}.png" for n in range(20, 40)}
    (pattern,) = find_patterns([(table, n) for n in range(20, 40)], opened | {"/etc/localtime"})
    assert path_of(pattern, (table, 90)) == "/data/6/img_002790.png"


def test_a_failed_observer_does_not_keep_the_jobs_iterator_and_so_its_workers_alive():
    class Iterator:
        pass

    alive = weakref.ref(iterator := Iterator())
    gc.disable()
    try:
        hooks._Observers(lambda _: 1 / 0).tell(iterator, None)
        del iterator
        assert alive() is None
    finally:
        gc.enable()
