import errno
import os

import pytest

from benchmarks.slowfs import available, mounted
from tests.support.needs import need


def test_serves_the_source_and_counts(dataset, slowfs):
    data = dataset(5, size=1000)
    mount = slowfs(data)
    assert [path.read_bytes() for path in data.under(mount.path)] == [path.read_bytes() for path in data]
    assert (mount.counters()["opens"], mount.counters()["read_bytes"]) == (5, 5000)


def test_injects_read_errors(dataset, slowfs):
    data = dataset(1)
    with pytest.raises(OSError) as failure:
        data.under(slowfs(data, fail_every=1).path)[0].read_bytes()
    assert failure.value.errno == errno.EIO


def test_unmounts_after_an_error_with_a_file_open(dataset, tmp_path):
    need(available(), "FUSE")
    data = dataset(1)
    with pytest.raises(KeyError), mounted("pfs", data.root, tmp_path / "mount") as mount:
        descriptor = os.open(data.under(mount.path)[0], os.O_RDONLY)
        raise KeyError
    assert not os.path.ismount(tmp_path / "mount")
    os.close(descriptor)
