"""No part of a pack is open to someone who cannot read its files."""

import os
import struct

import pytest

from stager.util.audience import _keeps_someone_out
from tests.sources.packs.conftest import rewrite
from tests.support.needs import need
from tests.support.users import GROUP, OTHER, can_read, setfacl

PARTS = ("shard-00000.tar", "index", "manifest", ".stager-pack/shard-00000.tar")


@pytest.fixture(autouse=True)
def root():
    need(os.geteuid() == 0, "root, to give files to another group")


@pytest.fixture
def data(dataset, public_folder):
    return dataset(3, root=public_folder() / "data")


@pytest.fixture
def folder(public_folder):
    return public_folder() / "pack"


@pytest.fixture
def repack(stager, manifest, data, folder):
    return lambda paths=data: stager("pack", manifest(paths), "-o", folder, umask=0o022).stderr


def open_parts(folder):
    return tuple(name for name in PARTS if can_read(folder / name))


def share(folder):
    for name in PARTS:
        os.chown(folder / name, -1, GROUP)
        (folder / name).chmod(0o640)


CLOSINGS = {
    "file": lambda data: data[1].chmod(0o600),
    "file, to its group": lambda data: (os.chown(data[1], -1, GROUP), data[1].chmod(0o604)),
    "file, by a user's entry": lambda data: setfacl("-m", f"u:{OTHER}:---", data[1]),
    "file, by a group's entry": lambda data: setfacl("-m", f"g:{GROUP}:---", data[1]),
    "folder": lambda data: data.root.chmod(0o700),
    "folder, to listing": lambda data: data.root.chmod(0o711),
    "folder above": lambda data: data.root.parent.chmod(0o700),
    "folder above, by an entry": lambda data: setfacl("-m", f"u:{OTHER}:r--", data.root.parent),
}


@pytest.mark.parametrize("packed_before", [False, True])
@pytest.mark.parametrize("closed", CLOSINGS)
def test_every_part_is_as_private_as_the_files(data, folder, repack, closed, packed_before):
    if packed_before:
        repack()
        assert open_parts(folder) == PARTS
    CLOSINGS[closed](data)
    assert ("is now closed" in repack()) == packed_before
    assert open_parts(folder) == ()


def test_a_default_acl_does_not_open_a_private_pack(data, folder, repack):
    setfacl("-d", "-m", f"u:{OTHER}:rx", folder.parent)
    data.root.chmod(0o700)
    repack()
    assert open_parts(folder) == ()


def test_public_files_with_a_granting_acl_under_an_unlisted_home_stay_public(data, folder, repack):
    setfacl("-m", "u:61003:rw", data[0])
    data.root.parent.chmod(0o711)
    repack()
    assert open_parts(folder) == PARTS


@pytest.mark.parametrize("private", ["link", "target"])
def test_both_ends_of_a_link_count(data, folder, repack, public_folder, private):
    link = public_folder() / "link"
    link.symlink_to(data.root)
    (link if private == "link" else data.root).parent.chmod(0o700)
    repack(data.under(link))
    assert open_parts(folder) == ()


def test_the_owners_sharing_lasts_until_the_pack_holds_something_new(data, folder, repack):
    data.root.chmod(0o700)
    repack()
    share(folder)
    assert "warning" not in repack() and open_parts(folder) == PARTS
    rewrite(data[0])
    assert "is now closed" in repack() and open_parts(folder) == ()


def test_a_group_that_can_read_the_files_keeps_its_access(data, folder, repack):
    repack()
    share(folder)
    os.chown(data.root, -1, GROUP)
    data.root.chmod(0o750)
    rewrite(data[0])
    assert "warning" not in repack() and open_parts(folder) == PARTS


def test_a_pack_that_its_owner_closed_stays_closed(data, folder, repack):
    repack()
    for name in PARTS:
        (folder / name).chmod(0o600)
    rewrite(data[0])
    repack()
    assert open_parts(folder) == ()


@pytest.mark.parametrize(("kind", "mask", "closed"), [(0, 0x1, False), (1, 0x2, False), (1, 0x1, True)])
def test_an_nfs4_entry_that_denies_reading_closes_a_file(kind, mask, closed):
    entries = struct.pack(">I4I8s4I4s", 2, 0, 0, 7, 6, b"OWNER@", kind, 0, mask, 3, b"bob")
    assert _keeps_someone_out({"system.nfs4_acl": entries}, os.R_OK) == closed
