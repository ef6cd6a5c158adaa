"""python -m tests.fuzz TARGET CORPUS [libFuzzer options]

An input's first byte chooses among the target's parsers.
"""

import gc
import inspect
import sys
import tarfile
import tempfile
from pathlib import Path

import atheris

from tests.fuzz.targets import TARGETS
from tests.support import CHECKOUT

# atheris's import hook does not see into an editable install.
for found in gc.get_objects():
    if inspect.isfunction(found) and found.__code__.co_filename.startswith((f"{CHECKOUT}/stager", tarfile.__file__)):
        atheris.instrument_func(found)

parsers, corpus = list(TARGETS[sys.argv.pop(1)].values()), Path(sys.argv[1])
corpus.mkdir(parents=True, exist_ok=True)
for number, parser in enumerate(parsers):
    (corpus / f"seed-{number}").write_bytes(bytes([number]) + parser.seed())
with tempfile.TemporaryDirectory(dir=corpus.parent.absolute()) as folder:
    atheris.Setup(sys.argv, lambda data: parsers[sum(data[:1]) % len(parsers)].attempt(data[1:], Path(folder)))
    atheris.Fuzz()
