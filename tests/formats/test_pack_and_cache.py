import os
import shutil
from pathlib import Path

import pytest

from stager.sources.cache import Cache
from stager.sources.packs.index import PackIndex
from stager.util.errors import StagerError

HERE = Path(__file__).parent


def test_a_pack_of_version_1_still_serves(stager, tmp_path):
    options = "--manifest", HERE / "version-1.pack", "--check=never", "--dest", tmp_path
    script = "cd /; cat /tmp/stager-pack-fixture/hello; tail -c +65537 /tmp/stager-pack-fixture/sparse | head -c4"
    assert stager("run", *options, "--", "sh", "-c", script).stdout == "hello\ndata"


def test_a_newer_pack_is_refused(tmp_path):
    (tmp_path / "index").write_bytes(b"stager-pack 2\n")
    with pytest.raises(StagerError, match="version 2"):
        PackIndex.load(str(tmp_path / "index"))


def test_a_cache_of_version_1_opens_and_a_newer_one_is_refused(tmp_path):
    usage = Path(Cache.make(str(tmp_path)).folder, "usage")
    os.unlink(usage)
    shutil.copyfile(HERE / "version-1.cache-usage", usage)
    assert (Cache(str(tmp_path)).usage.bytes, Cache(str(tmp_path)).usage.files) == (12288, 2)
    usage.write_bytes(b"stager-cache 2\n")
    with pytest.raises(StagerError, match="version 2"):
        Cache.make(str(tmp_path))
