import json
from pathlib import Path

import pytest

from stager.store.manifest import read_manifest
from tests.support import CHECKOUT


def planned(stager, *arguments):
    summary = json.loads(stager("plan", *arguments, "-o", "m", "--json").stdout)
    return {path.decode(): size for path, size in read_manifest("m")}, summary["warnings"]


def test_a_real_listing_goes_beyond_one_page(s3, stager):
    s3.put({f"train/{n:04}": b"x" for n in range(1010)} | {"train2/other": b"x"})
    assert list(planned(stager, f"{s3.root}/train")[0]) == [f"{s3.root}/train/{n:04}" for n in range(1010)]


def test_a_failed_page_is_asked_for_again_and_sizes_come_with_the_listing(fake, stager):
    fake.objects = {f"d/{n:02}": b"x" * n for n in range(25)} | {"d/large": bytes(3 * 2**20), "d/folder/": b""}
    fake.page_size = 10
    fake.faults[""].extend([None, 503, 500])
    assert planned(stager, "S3://bucket/d/")[0] == {f"s3://bucket/d/{n:02}": n for n in range(25)}
    assert (fake.count("LIST"), fake.count("HEAD"), fake.count("GET")) == (5, 0, 0)


def test_a_list_may_mix_files_and_urls(fake, stager, tmp_path):
    fake.objects = {"a b": b"12", "c": b"123"}
    Path("local").write_text("1")
    Path("list").write_bytes(b"\xef\xbb\xbfs3://bucket/c\r\n\r\nlocal\r\n S3://bucket/a b \r\ns3://bucket/gone\r\n")
    entries, warnings = planned(stager, "list")
    assert list(entries.items()) == [("s3://bucket/c", 3), (f"{tmp_path}/local", 1), ("s3://bucket/a b", 2)]
    assert warnings == ["left out 1 file that cannot be found, such as s3://bucket/gone"]


def test_a_long_list_is_measured_by_listing(fake, stager):
    fake.objects = {f"d/{n}": b"xy" for n in range(200)}
    Path("list").write_text("".join(f"s3://bucket/{key}\n" for key in fake.objects))
    assert list(planned(stager, "list")[0].values()) == [2] * 200
    assert len(fake.requests) == 1


def test_remap_to_and_from_a_url(fake, stager, tmp_path):
    fake.objects = {"d/a": b"in the store"}
    Path("here").mkdir()
    Path("here/a").write_text("local")
    assert planned(stager, "here", "--remap", "here=s3://bucket/d")[0] == {"s3://bucket/d/a": 12}
    assert planned(stager, "s3://bucket/d", "--remap", "s3://bucket/d/=here")[0] == {f"{tmp_path}/here/a": 5}


def test_a_truncated_log_is_extended_in_the_store(fake, stager):
    [log] = (CHECKOUT / "tests/data/darshan/imagenet-default").glob("*.darshan")
    seen = list(planned(stager, log)[0])
    folder = str(Path(seen[0]).parents[1])
    keys = [f"set{path.removeprefix(folder)}" for path in seen if path.startswith(folder)]
    keys.append(f"set/unseen/last{Path(seen[0]).suffix}")
    fake.objects = dict.fromkeys([*keys, "set/notes.txt"], b"x")
    entries, _ = planned(stager, log, "--remap", f"{folder}=s3://bucket/set")
    assert [url for url in entries if url.startswith("s3:")] == [f"s3://bucket/{key}" for key in keys]


def test_what_cannot_be_listed_gets_one_line(stager):
    for url, words in {"s3://bucket/none": "no object lies there", "nosuch://x/y": "no protocol named nosuch"}.items():
        done = stager("plan", url, check=False)
        assert done.returncode == 1 and done.stderr.count("\n") == 1
        assert done.stderr.startswith(f"stager: {url}: ") and words in done.stderr


def test_a_missing_extra_says_what_to_install(stager, listing, python):
    Path("without").mkdir()
    Path("without/s3fs.py").write_text("raise ImportError")
    listing(["s3://bucket/a"])
    options = {"check": False, "env": {"PYTHONPATH": Path("without").absolute()}}
    for done in (
        stager("plan", "s3://bucket/", **options),
        stager("stage", "m", "--dest", "dest", **options),
        python("stager.open('s3://bucket/a')", **options),
    ):
        assert done.returncode == 1 and "pip install 'slurm-stager[s3]'" in done.stderr


@pytest.mark.parametrize("truncated", ["", "<IsTruncated>false</IsTruncated>", "<IsTruncated>true</IsTruncated>"])
def test_an_empty_page_with_a_token_does_not_end_the_listing(fake, stager, truncated):
    fake.objects = {"d/a": b"1"}
    fake.empty_pages.extend(f"{truncated}<NextContinuationToken>{token}</NextContinuationToken>" for token in "ab")
    assert planned(stager, "s3://bucket/d/")[0] == {"s3://bucket/d/a": 1}


@pytest.mark.parametrize("token", ["", "<NextContinuationToken>a</NextContinuationToken>"], ids=["none", "repeated"])
def test_a_listing_that_cannot_go_on_is_an_error(fake, stager, token):
    fake.empty_pages.extend([f"<IsTruncated>true</IsTruncated>{token}"] * 3)
    done = stager("plan", "s3://bucket/d/", check=False)
    assert done.returncode == 1 and "cut its listing short" in done.stderr


def test_an_index_page_s_links_are_read_as_a_browser_reads_them(fake, stager):
    links = {"./a": "a", "../d/b": "b", "/bucket/d/c": "c", "e&amp;f": "e&f", "httpd.log": "httpd.log", "it's": "it's"}
    links |= {"./g:h": "g:h", "sub/i": "sub/i", "j#top": "j", f"{fake.endpoint}/bucket/d/k": "k"}
    fake.objects = {f"d/{name}": b"1" for name in links.values()} | {"other": b"1"}
    fake.index = [*links, "a", "./", "../", "../other", "?C=N", "#top", "mailto:nobody"]
    root = f"{fake.endpoint}/bucket/d/"
    assert planned(stager, root) == ({root + name: 1 for name in links.values()}, [])
