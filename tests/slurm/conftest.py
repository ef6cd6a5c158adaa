import os
import tempfile
import zlib
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest

from benchmarks import slowfs as emulator
from tests.slurm import cluster as clusters
from tests.support.commands import run
from tests.support.needs import need


@pytest.fixture(scope="session")
def shared_mounts(public_folder):
    """A folder whose later mounts reach the nodes, though each has a mount namespace of its own."""
    need(clusters.available(), clusters.REQUIREMENTS)
    folder = public_folder()
    run("mount", "--bind", "--make-shared", folder, folder)
    yield folder
    run("umount", folder)


@pytest.fixture(scope="session")
def shared_cluster(request, public_folder, shared_mounts):
    """STAGER_TEST_PREFIX may name a world-readable venv to use."""
    prefix = Path(os.environ.get("STAGER_TEST_PREFIX") or request.getfixturevalue("installed"))
    extra = "PartitionName=other Nodes=n[1-2]"
    with clusters.started(public_folder(), prefix, nodes=4, extra=extra, OWN_SHM="yes") as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """Two nodes with the site file as installed. Whatever a test does, nothing may be left on them afterwards."""
    shared_cluster.use_nodes(2)
    site = shared_cluster.site_file.read_text()
    yield shared_cluster
    shared_cluster.root("scancel", "--user=user1")
    shared_cluster.root("scancel", "--user=user2")
    try:
        shared_cluster.assert_clean()
    finally:
        shared_cluster.site_file.write_text(site)


@pytest.fixture
def cluster_slowfs(shared_mounts):
    """Like `slowfs`, but the cluster's nodes see the mount."""
    need(emulator.available(), emulator.REQUIREMENTS)
    with ExitStack() as mounts:

        def mount(source, preset="pfs", **options):
            folder = Path(tempfile.mkdtemp(dir=shared_mounts))
            return mounts.enter_context(emulator.mounted(preset, source, folder, **options))

        yield mount


@dataclass
class Data:
    paths: list
    listing: Path
    manifest: Path

    @property
    def read(self):
        """A command that prints what `report` expects."""
        return f"/usr/bin/python3 -I -S {self.listing.with_name('reader.py')} {self.listing}"

    @property
    def staged(self):
        """Directives with which a job starts once all is local."""
        return [f"--stage-manifest={self.manifest}", "--stage-wait=all"]

    def report(self, node, copies=None):
        checksum = zlib.crc32(b"".join(path.read_bytes() for path in self.paths))
        return f"{node} read {checksum} with {len(self.paths) if copies is None else copies} copies"


@pytest.fixture
def data(public_folder, dataset, manifest):
    """Twenty files of user1's that all can read, with their list and manifest."""
    folder = public_folder()
    files = dataset(root=folder / "data")
    (folder / "reader.py").write_text(Path(__file__).with_name("reader.py").read_text())
    made = Data(files.paths, files.write_list(folder / "files.txt"), manifest(files, folder / "plan.manifest"))
    for path in folder.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
        os.chown(path, clusters.USERS["user1"], -1)
    return made
