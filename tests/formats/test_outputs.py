import os
import shutil
from pathlib import Path

import pytest

from stager.job import flushing
from stager.transfer.bandwidth import Bandwidth
from stager.transfer.outputs.folder import folder_name


@pytest.fixture
def left(tmp_path, dest):
    """The fixture, with the parts that are empty or belong to one machine filled in."""
    folder = shutil.copytree(Path(__file__).with_name("version-1.outputs"), dest / folder_name("key"))
    (final := tmp_path / "final").mkdir()
    for path in (folder / "released", final / ".stager-outputs-0a1b2c3d4e5f"):
        path.mkdir()
    (folder / "writers").write_bytes(bytes(8 * (2 + 65536)))
    about = (folder / "about.json").read_text().replace("FOLDER", str(folder)).replace("FINAL", str(final))
    (folder / "about.json").write_text(about.replace("BOOT", Path("/proc/sys/kernel/random/boot_id").read_text()[:-1]))
    return folder, final


def test_version_1_still_opens(stager, left, dest):
    folder, final = left
    for name in ("old", "gone"):
        (final / name).write_text("text")
        os.utime(final / name, (4 * 10**9, 4 * 10**9))  # as the journal has it
    stager("flush", "--dest", dest)
    assert sorted(path.name for path in final.iterdir()) == ["gone", "step-2"] and not folder.exists()
    assert (final / "step-2/model").read_text() == "weights\n"


def test_a_newer_version_is_refused_and_left_alone(stager, left, dest):
    about = left[0] / "about.json"
    about.write_text(about.read_text().replace('"version": 1', '"version": 2'))
    done = stager("flush", "--dest", dest, check=False)
    assert done.returncode == 1 and "has version 2" in done.stderr and (left[0] / "files/step-2/model").exists()


def test_a_job_with_another_destination_does_not_lock_it(left, monkeypatch):
    monkeypatch.setattr(flushing, "try_lock", lambda _: pytest.fail("a flush at this moment would be turned away"))
    assert not flushing.flush_abandoned(str(left[0]), Bandwidth(0), "/elsewhere")
