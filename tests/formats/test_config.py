import dataclasses
from pathlib import Path

import pytest

from stager.settings.config import Config, Tier, load_config
from stager.util.errors import StagerError
from stager.util.units import parse_size

FIXTURE = Path(__file__).with_name("version-1.config.yaml")
EXPECTED = Config(
    scratch=(Tier("/mnt/optane/$USER", 100 * 10**9, 2_000_000), Tier("/local/nvme")),
    budget=3 * 2**39,
    opens_per_second=5000,
    bytes_per_second=2**31,
    darshan_logs="/lustre/logs",
    partitions=("gpu", "2024"),
    model="/etc/stager/model.json",
    cache="/local/cache",
    cache_budget=50 * 10**9,
    cache_days=3,
    broadcast=True,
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
    ("text", "settings"),
    [
        ("partitions:\n# - gpu\nscratch:\n# - /a", {}),
        ("partitions: gpu,gpu-long, cpu", {"partitions": ("gpu", "gpu-long", "cpu")}),
        ("partitions: [010, 1.10]", {"partitions": ("010", "1.10")}),
        ("version: 1.0\nbudget: 0500", {"budget": 500}),
        ("version: '1'\nscratch: {path: ~, inodes: '2000'}", {"scratch": (Tier("~", inodes=2000),)}),
        ("enabled: No\nbroadcast: 'yes'", {"enabled": False, "broadcast": True}),
    ],
)
def test_values_mean_what_was_typed(tmp_path, text, settings):
    assert load(tmp_path, text) == Config(**settings)


def test_a_relative_path_starts_at_the_file(tmp_path):
    assert load(tmp_path, "scratch: 2024").scratch == (Tier(str(tmp_path / "2024")),)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 2\nnovelty: 1", "version 2"),
        ("\nbudget: lots", "line 2: budget: 'lots' is not a size"),
        ("scratch:\n  - path: /a\n    buget: 1g", "line 3: unknown key 'buget'"),
        ("version: 2.0", "version 2"),
        ("version: .inf", "line 1: version: .* not a number"),
        ("cache: [a]", "line 1: cache: expected text"),
        ("budget:\u00a01g\nenabled: true", "no-break space"),
        pytest.param("scratch: " + "[" * 100, "limit of 16 levels", id="nesting"),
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


@pytest.mark.parametrize("key", ["cache", "model", "darshan_logs", "immutable"])
@pytest.mark.parametrize("word", ["none", "None", "'none'", "null", "", "off", "No", "false"])
def test_a_word_for_nothing_names_no_folder(tmp_path, key, word):
    assert load(tmp_path, f"{key}: {word}") == Config()


@pytest.mark.parametrize("word", ["all", "ALL", "[all]", "null", "~"])
def test_all_partitions(tmp_path, word):
    assert load(tmp_path, f"partitions: {word}") == Config()


@pytest.mark.parametrize(
    "text",
    [
        *("cache: on", "cache: ~", "model: default", "immutable: all", "immutable: [~]", "scratch: found"),
        *("scratch: none", "scratch: off", "partitions: none", "coherent_mounts: those known by type"),
        *("budget: nine tenths of what is free", "cache_budget: half of what is free", "budget: null"),
    ],
)
def test_other_words_are_refused(tmp_path, text):
    with pytest.raises(StagerError, match=r"site\.yaml, line 1: \w+: "):
        load(tmp_path, text)


def test_a_folder_may_still_have_such_a_name(tmp_path):
    assert Path(load(tmp_path, "cache: ./none").cache) == tmp_path / "none"


def test_merged_keys_can_be_overridden(tmp_path):
    tiers = load(tmp_path, "scratch:\n- &a {path: /a, inodes: 5}\n- {<<: *a, path: /b}").scratch
    assert tiers == (Tier("/a", inodes=5), Tier("/b", inodes=5))
