"""A format needs a fixture, a test that it still opens, and a test that a newer version is refused."""

from pathlib import Path

import pytest

from tests.manual.pages import anchors
from tests.support.names import is_test

_CACHE = "formats/pack_and_cache::a_cache_of_version_1_opens_and_a_newer_one_is_refused"
FORMATS = {
    "node-cache": ("version-1.cache-usage", _CACHE, _CACHE),
    "config": (
        "version-1.config.yaml",
        "formats/config::version_1_still_opens",
        "formats/config::refusals_name_the_line",
    ),
    "history": (
        "version-1.history",
        "formats/history::version_1_still_opens",
        "history/store::a_newer_history_is_refused_and_left_alone",
    ),
    "shared-job-directory": (
        "version-1.board",
        "slurm/status_and_doctor::a_board_of_the_first_version_still_opens",
        "formats/board::a_newer_version_is_refused",
    ),
    "manifest": (
        "version-1.manifest",
        "formats/manifest::version_1_still_opens",
        "formats/manifest::mistakes_are_named",
    ),
    "a-jobs-folder": (
        "version-1.mirror",
        "formats/mirror::version_1_is_staged_afresh_and_cleaned",
        "formats/mirror::a_newer_version_is_not_served_and_is_staged_afresh",
    ),
    "model": (
        "version-1.model.json",
        "formats/model::version_1_still_predicts_the_same",
        "formats/model::a_bad_model_is_refused_by_name",
    ),
    "undrained-outputs": (
        "version-1.outputs",
        "formats/outputs::version_1_still_opens",
        "formats/outputs::a_newer_version_is_refused_and_left_alone",
    ),
    "pack": (
        "version-1.pack",
        "formats/pack_and_cache::a_pack_of_version_1_still_serves",
        "formats/pack_and_cache::a_newer_pack_is_refused",
    ),
    "policy": (
        "version-1.policy.yaml",
        "formats/policy::version_1_still_opens",
        "planning/policy_files::mistakes_are_named",
    ),
    "recording": (
        "recording-1.rec",
        "preload/recording_files::version_1_still_opens",
        "preload/recording_files::a_newer_version_is_refused",
    ),
    "start-up-list": (
        "version-1.startup",
        "formats/startup::version_1_still_opens",
        "formats/startup::a_newer_list_is_refused_and_a_damaged_one_ignored",
    ),
    "summary": (
        "version-1.summary.json",
        "formats/summary::version_1_still_opens",
        "formats/summary::a_newer_version_is_refused",
    ),
}
ON_OTHER_PAGES = {"config", "policy"}


def test_every_format_in_the_manual_is_listed():
    assert anchors("docs/formats.md") - {"file-formats"} == set(FORMATS) - ON_OTHER_PAGES


@pytest.mark.parametrize("name", FORMATS)
def test_it_has_its_fixture_and_tests(name):
    fixture, opens, refuses = FORMATS[name]
    assert Path(__file__).with_name(fixture).exists() and is_test(opens) and is_test(refuses)
