"""No credential is written down or shown."""

import json
from pathlib import Path

import pytest

from benchmarks.s3_server import KEY, SECRET
from stager.slurm.options import check_option
from stager.util.errors import CredentialError, printable, refuse_credentials
from tests.sources.objects.fake_store import LEAK


def written():
    return b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file()).decode(errors="replace")


@pytest.mark.parametrize(
    "url",
    [
        "s3://key:hush@bucket/a",
        "s3://key:hu/sh+hush@bucket/a",
        "sftp://me:hush@hush@127.0.0.1:22/a",
        "HTTPS://hush@127.0.0.1/a",
        "http://127.0.0.1/a?anything=hush",
        "s3://bucket/a?X-Amz-Expires=1&X-Amz-Signature=hush",
        "az://container/a?sv=1&sig=hush",
        "zip://a::s3://key:hush@bucket/a.zip",
    ],
)
def test_credentials_are_recognised(url):
    with pytest.raises(CredentialError) as refusal:
        refuse_credentials(url)
    assert "hush" not in str(refusal.value) + printable(f"python train.py --data {url} --fast")
    with pytest.raises(CredentialError):
        check_option("profile", url)


@pytest.mark.parametrize(
    "url",
    ["s3://bucket/a@2x.png", "s3://bucket/why?.jpg", "s3://bucket/12:00/a@b", "sftp://me@host/a", "http://host:80/a@b"],
)
def test_ordinary_names_are_left_alone(url):
    refuse_credentials(url)
    assert printable(url) == url


def test_every_way_in_refuses_them(fake, stager, listing):
    url = fake.endpoint.replace("//", "//me:hush=hush@") + "/bucket/a"
    for arguments in (
        ["plan", url, "-o", "out"],
        ["plan", ".", "--remap", f"{url}=/data", "-o", "out"],
        ["run", "--profile", url, "--dest", "dest", "--stats", "stats", "--", "true"],
        ["run", "--profile", ".", "--remap", f"/data={url}", "--dest", "dest", "--", "true"],
        ["report", url, "-o", "out.html"],
    ):
        done = stager(*arguments, check=False)
        assert done.returncode and "***@" in done.stderr and "hush" not in done.stdout + done.stderr + written()
    listing([url])
    Path("list").write_text(f"{fake.endpoint}/bucket/a?signature=hush\n")
    for arguments in (["show", "m"], ["stage", "m", "--dest", "dest"], ["plan", "list"]):
        done = stager(*arguments, check=False)
        assert done.returncode and "is refused" in done.stderr and "hush" not in done.stdout + done.stderr
    assert not fake.requests


def test_storage_options_are_used_and_not_kept(s3, stager):
    s3.put({"a": b"1"})
    options = {"AWS_SECRET_ACCESS_KEY": "wrong", "FSSPEC_S3": json.dumps({"key": KEY, "secret": SECRET})}
    said = stager("plan", s3.root, "-o", "m", env=options).stdout
    said += stager("stage", "m", "--dest", "dest", env=options).stderr
    assert "1 of 1 file" in said and KEY not in said + written() and SECRET not in said + written()


@pytest.mark.parametrize(("secret", "words"), [("wrong-hush", "access denied"), ("", "no credentials were found")])
def test_wrong_and_missing_keys_are_named_as_such(s3, job, listing, secret, words):
    s3.put({"a": b"1"})
    listing([f"{s3.root}/a"])
    for options in ((), ("--profile", s3.root, "--wait", "all")):
        done = job("print('ran')", *options, env={"AWS_SECRET_ACCESS_KEY": secret})
        assert done.stdout == "ran\n" and words in done.stderr
        assert "hush" not in done.stderr + written() and KEY not in done.stderr + written()


def test_the_store_s_own_words_are_never_passed_on(fake, stager, python, listing):
    fake.status = 400
    listing(["s3://bucket/a"])
    for done in (
        stager("plan", "s3://bucket/", check=False),
        stager("stage", "m", "--dest", "dest", check=False),
        python("stager.open('s3://bucket/a')", check=False),
    ):
        assert "s3://bucket/" in done.stderr and LEAK not in done.stderr + written()
