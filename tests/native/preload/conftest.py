import os
import sys

import pytest

from stager.installation import bundled
from stager.recording import read_recording
from tests.support.commands import run


class Recorder:
    def __init__(self, folder):
        self.folder = folder
        self.env = {"LD_PRELOAD": bundled("libstager-preload.so"), "STAGER_RECORD": str(folder)}

    def run(self, *command, env=None, **options):
        return run(*command, env=self.env | (env or {}), **options)

    def python(self, script, *arguments, **options):
        return self.run(sys.executable, "-S", "-c", f"import os, sys\n{script}", *arguments, **options)

    def read(self):
        return read_recording(self.folder)

    def rows(self, path, recording=None):
        recording = recording or self.read()
        return recording.files[recording.files["path"] == recording.paths.index(os.fsencode(path))]


@pytest.fixture
def recorder(tmp_path):
    (tmp_path / "recording").mkdir()
    return Recorder(tmp_path / "recording")
