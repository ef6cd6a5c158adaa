import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stager.store.manifest import Entry, read_manifest, write_manifest
from stager.util.errors import StagerError

names = st.one_of(st.binary(min_size=1), st.text(" ~#\\x1:-\r\t\u2028é", min_size=1).map(str.encode))
names = names.filter(lambda name: name not in (b".", b"..") and not set(name) & set(b"/\0"))
paths = st.builds(
    bytes.__add__, st.sampled_from([b"/", b"/a/", b"s3://b/"]), st.lists(names, min_size=1).map(b"/".join)
)


def test_version_1_still_opens():
    assert list(read_manifest(Path(__file__).with_name("version-1.manifest"))) == [
        (b"/data/train/n01/a b.jpg", 88007),
        (b"/data/train/n01/unknown.jpg", None),
        (b"/data/train/ new\nline\xe9\\", 0),
        ("/data/train/画像.png".encode(), 12),
        (b"/elsewhere/big.h5", 2_000_000),
        (b"/elsewhere/bare path", None),
        (b"s3://bucket/prefix/a//b", 5),
    ]


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.builds(Entry, paths, st.none() | st.integers(0, 2**62)), max_size=4), st.text("a\n\r#"))
def test_any_name_survives(tmp_path_factory, entries, comment):
    path = tmp_path_factory.getbasetemp() / "any.manifest"
    write_manifest(path, entries, comment)
    assert list(read_manifest(path)) == entries


def test_a_name_may_start_like_a_unit(tmp_path):
    entries = [Entry(b"/d/TB scans/a b", 2), Entry(b"/d/bytes\tread", 3), Entry(b"/d/T cells", 4)]
    write_manifest(tmp_path / "m", entries)
    assert list(read_manifest(tmp_path / "m")) == entries


def test_edited_by_hand(tmp_path, home):
    text = "\ufeff\r\nSTAGER-MANIFEST 1\r\n5 near\r\n\r\nROOT ~/data\r\n  1k\t./a//b  \r\nc\r\n~/d"
    (tmp_path / "m").write_bytes(text.encode())
    expected = [(tmp_path / "near", 5), (home / "data/a/b", 1024), (home / "data/c", None), (home / "d", None)]
    assert list(read_manifest(tmp_path / "m")) == [(bytes(path), size) for path, size in expected]


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "not a manifest"),
        ("/a/b\n", "not a manifest"),
        ("stager-manifest 2\n", "version 2.*upgrade"),
        ("stager-manifest 1\n\nbig /a\n", "line 3: 'big' is not a size"),
        ("stager-manifest 1\n2 MB /a\n", "line 2: write the size as 2MB"),
        ("stager-manifest 1\n1.5 gib\ta\n", "line 2: write the size as 1.5gib"),
        ("stager-manifest 1\n1 a\\b\n", "line 2: a backslash"),
        ("stager-manifest 1\n1 a\\x00\n", "line 2: .*NUL"),
        pytest.param("stager-manifest 1\n1 " + "a" * 40_000, "line 2: .*longer", id="long"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    (tmp_path / "m").write_text(text)
    with pytest.raises(StagerError, match=f"{tmp_path}/m.*{message}"):
        list(read_manifest(tmp_path / "m"))


def test_a_failed_write_keeps_the_old_manifest(tmp_path):
    def failing():
        yield Entry(b"/new", 1)
        raise KeyboardInterrupt

    write_manifest(tmp_path / "m", [Entry(b"/old", 1)])
    with pytest.raises(KeyboardInterrupt):
        write_manifest(tmp_path / "m", failing())
    assert list(read_manifest(tmp_path / "m")) == [(b"/old", 1)]
    assert os.listdir(tmp_path) == ["m"]
