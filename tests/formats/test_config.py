import dataclasses
from pathlib import Path

import pytest

from stager.config import Config, Tier, load_config
from stager.errors import StagerError
from stager.units import parse_size

FIXTURE = Path(__file__).with_name("version-1.config.yaml")
EXPECTED = Config(
    scratch=(Tier("/mnt/optane/$USER", 100 * 10**9, 2_000_000), Tier("/local/nvme")),
    budget=3 * 2**39,
    opens_per_second=5000,
    bytes_per_second=2**31,
    darshan_logs="/lustre/logs",
    partitions=("gpu", "2024"),
    model="/etc/stager/model.json",
)


def load(tmp_path, text):
    (tmp_path / "site.yaml").write_text(text, newline="")
    return dataclasses.replace(load_config(str(tmp_path / "site.yaml")), path=None)


def test_version_1_still_opens(tmp_path):
    assert load(tmp_path, FIXTURE.read_text()) == EXPECTED


def test_as_windows_and_people_save_it(tmp_path):
    text = FIXTURE.read_text().replace("scratch", "Scratch").replace("path:", "PATH:").replace("_per_", "-per-")
    assert load(tmp_path, "\ufeff" + text.replace("\n", "\r\n\r\n")) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 2\nnovelty: 1", "version 2"),
        ("\nbudget: lots", "line 2: budget: 'lots' is not a size"),
        ("scratch:\n  - path: /a\n    buget: 1g", "line 3: unknown key 'buget'"),
        ("opens_per_second: 0", "line 1: opens_per_second"),
        ("scratch: [a, b, c, d, e]", "at most 4 tiers"),
    ],
)
def test_refusals_name_the_line(tmp_path, text, message):
    with pytest.raises(StagerError, match=rf"site\.yaml.*{message}"):
        load(tmp_path, text)


@pytest.mark.parametrize(
    ("text", "size"),
    [("2MB", 2 * 10**6), ("2 MiB", 2**21), ("1.5g", 3 * 2**29), ("2mb", 2 * 10**6), (" 17 ", 17), ("5 bytes", 5)],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "-1", "1,5GB", "GB", "1e3", "9999999p"])
def test_what_is_no_size(text):
    with pytest.raises(ValueError, match="size"):
        parse_size(text)
