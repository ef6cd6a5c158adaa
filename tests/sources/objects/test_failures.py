"""Retries, and the causes that messages give."""

import pytest

from tests.sources.objects.fake_store import LEAK


@pytest.mark.parametrize("protocol", ["s3", "http"])
def test_a_reader_outlasts_throttling_and_draws_none_of_the_job_s_random_numbers(fake, python, protocol):
    fake.objects, fake.code = {"a": b"1"}, "SlowDown"
    fake.faults["a"].extend([503, 429] * 5)
    done = python(f"""
        import random
        from stager.sources.objects import failures
        failures._LONGEST_PAUSE = 0.01
        before = random.getstate()
        print(stager.open("{"s3:/" if protocol == "s3" else fake.endpoint}/bucket/a").read())
        print(random.getstate() == before)
    """)
    assert done.stdout == "1\nTrue\n"


@pytest.mark.parametrize(
    ("settings", "attempts"),
    [
        ({"AWS_MAX_ATTEMPTS": 1}, 1),
        ({"AWS_MAX_ATTEMPTS": 15}, 15),
        ({"AWS_CONFIG_FILE": "config"}, 3),
        ({"FSSPEC_S3": '{"config_kwargs": {"retries": {"max_attempts": 1}}}'}, 2),
    ],
)
def test_the_user_s_limit_on_attempts_holds(fake, python, tmp_path, settings, attempts):
    (tmp_path / "config").write_text("[default]\nmax_attempts = 3\n")
    fake.status, fake.code = 503, "SlowDown"
    code = """
        from stager.sources.objects import failures
        failures._LONGEST_PAUSE = 0.01
        stager.open("s3://bucket/a")
    """
    assert "throttles requests (SlowDown)" in python(code, env=settings, check=False).stderr
    assert len(fake.requests) == attempts


@pytest.mark.parametrize(
    ("status", "code", "kind", "words"),
    [
        (400, "ExpiredToken", "PermissionError", "token has expired"),
        (403, "InvalidObjectState", "PermissionError", "archived"),
        (403, "RequestTimeTooSkewed", "PermissionError", "clock skew"),
        (403, "InvalidAccessKeyId", "PermissionError", "does not accept the key"),
        (404, "NoSuchBucket", "FileNotFoundError", "no such bucket"),
    ],
)
def test_s3_errors_keep_their_cause(fake, stager, python, listing, status, code, kind, words):
    fake.status, fake.code = status, code
    listing(["s3://bucket/a"])
    reader = python("stager.open('s3://bucket/a')", check=False)
    assert reader.stderr.splitlines()[-1].startswith(kind) and code in reader.stderr
    for done in (
        reader,
        stager("plan", "s3://bucket/a", check=False),
        stager("stage", "m", "--dest", "d", check=False),
    ):
        assert done.returncode == 1 and words in done.stderr and LEAK not in done.stderr


def test_an_unknown_code_is_shown(fake, python):
    fake.status, fake.code = 400, "KMS.DisabledException"
    assert "(KMS.DisabledException)" in python("stager.open('s3://bucket/a')", check=False).stderr


def test_a_read_that_failed_can_be_repeated(fake, python):
    fake.objects = {"a": bytes(range(256)) * 20_000}
    fake.faults["a"].extend(["cut", 403])
    done = python("""
        file = stager.open("s3://bucket/a", "rb")
        try:
            file.read()
        except PermissionError:
            print(file.read() == bytes(range(256)) * 20_000)
    """)
    assert done.stdout == "True\n"
