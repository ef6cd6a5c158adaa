"""Calibration says when what it reads comes from a cache on the node."""

import pytest

from stager.calibration import bench, probe
from stager.calibration.pool import files_for
from stager.util.mounts import Mount


@pytest.mark.parametrize(
    ("kind", "can_drop", "cause"),
    [("fuse", True, None), ("fuse", False, "as fast as before"), ("gpfs", True, "page pool")],
)
def test_it_warns_of_a_cache_that_cannot_be_emptied(slowfs, tmp_path, monkeypatch, kind, can_drop, cause):
    (tmp_path / "source").mkdir()
    shared = slowfs(tmp_path / "source", preset=None, io_us=3000, keep_cache=1).path
    monkeypatch.setattr(bench, "mount_of", lambda folder: Mount(folder, kind, ""))
    if not can_drop:
        monkeypatch.setattr(probe, "_drop", lambda descriptor: None)
    with bench.open_bench(str(shared), str(tmp_path), bench.QUICK._replace(seconds=300), print) as made:
        made.lay_out(files_for([8 << 20], readers=1, copies=1))
    said = [warning for warning in made.warnings if f"times for {shared}:" in warning]
    assert [cause in warning for warning in said] == [True] * bool(cause)
