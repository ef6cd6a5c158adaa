import json
import shutil
from pathlib import Path

import pytest

from stager.recording import read_recording
from tests.native.contract.staging import Stage
from tests.support.commands import run
from tests.support.needs import need

NEIGHBOUR = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int open(const char *path, int flags, ...)
{
    if (strstr(path, "unplanned"))
        dprintf(1, "neighbour saw it\n");
    return ((int (*)(const char *, int, ...))dlsym(RTLD_NEXT, "open"))(path, flags, 0600);
}

__attribute__((constructor)) static void early(void)
{
    if (getenv("STAGER_JOB") && !fopen(getenv("EARLY"), "r"))
        abort();
}
"""


@pytest.fixture
def stage(tmp_path):
    need(shutil.which("cc"), "a C compiler")
    (tmp_path / "scratch").mkdir()
    return Stage(tmp_path, tmp_path / "scratch")


def test_threads_signals_and_forks(stage, tmp_path):
    program, recording, size = tmp_path / "stress", tmp_path / "recording", 20_000
    run("cc", "-O1", "-pthread", "-Wl,-z,now", Path(__file__).with_name("stress.c"), "-o", program)
    files = [tmp_path / f"sample{number}" for number in range(200)]
    for file in files:
        file.write_bytes(bytes(at % 251 for at in range(size)))
    recording.mkdir()

    job = stage.run(files, ["env", f"STAGER_RECORD={recording}", program, *files])

    assert json.loads(stage.stats.read_text())["hits"] >= len(files)
    assert read_recording(recording).files["bytes_read"].sum() == int(job.stdout) + size * len(files) // 2


@pytest.mark.parametrize("order", ["$0:$LD_PRELOAD", "$LD_PRELOAD:$0"])
def test_beside_another_library_that_opens_files_in_its_constructor(stage, dataset, tmp_path, order):
    neighbour, unplanned, data = tmp_path / "neighbour.so", tmp_path / "unplanned", dataset(2)
    run("cc", "-shared", "-fPIC", "-x", "c", "-", "-o", neighbour, "-ldl", input=NEIGHBOUR)
    unplanned.touch()
    script = f'LD_PRELOAD={order} EARLY=$1 cat "$2" "$3" | grep -ac "neighbour saw it"'
    job = stage.run(data, ["sh", "-c", script, neighbour, *data, unplanned])
    assert job.stdout == "1\n"
    assert json.loads(stage.stats.read_text())["hits"] == 2
