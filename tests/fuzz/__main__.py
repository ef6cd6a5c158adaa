"""python -m tests.fuzz TARGET CORPUS [libFuzzer options]"""

import gc
import inspect
import sys
import tempfile
from pathlib import Path

import atheris

from tests.fuzz.targets import TARGETS
from tests.support import CHECKOUT

# atheris's import hook does not see into an editable install.
for found in gc.get_objects():
    if inspect.isfunction(found) and found.__code__.co_filename.startswith(str(CHECKOUT / "stager")):
        atheris.instrument_func(found)

target, corpus = TARGETS[sys.argv.pop(1)], Path(sys.argv[1])
corpus.mkdir(parents=True, exist_ok=True)
(corpus / "seed").write_bytes(target.seed())
with tempfile.TemporaryDirectory(dir=corpus.parent) as folder:
    atheris.Setup(sys.argv, lambda data: target.attempt(data, Path(folder)))
    atheris.Fuzz()
