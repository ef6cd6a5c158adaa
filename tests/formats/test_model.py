import json
from pathlib import Path

import pandas as pd
import pytest

from stager.planning.model_file import load_model, save_model
from stager.planning.outputs import predict_writes
from stager.planning.prediction import predict
from stager.profiles.table import Files, Profile, Totals
from stager.util.errors import StagerError

FIXTURE = Path(__file__).with_name("version-1.model.json")
WITH_WRITES = FIXTURE.with_name("version-2.model.json")


@pytest.mark.parametrize("fixture", [FIXTURE, WITH_WRITES])
def test_version_1_still_predicts_the_same(fixture):
    sizes = [1_000_000, 10_000_000]  # the second is read in a piece above the tree's threshold
    files = Files.of(
        [b"/a", b"/b"], size=sizes, extent=sizes, bytes_read=[2_000_000, sizes[1]], opens=[2, 1], reads=[2, 1]
    )
    prediction = predict(load_model(fixture), Profile(files, Totals.of(files)))
    assert prediction.shared == pytest.approx([0.0075, 0.013])
    assert prediction.local == pytest.approx([2 * 0.00052, 4 * 0.00502], rel=1e-4)
    assert prediction.copy == pytest.approx([0.0021, 0.0201])


def test_version_2_still_predicts_the_same_writes():
    """Ten pages with a sync; and two writers of one file, each with a piece above the tree's threshold."""
    counts = {"opens": [1, 2], "writes": [10, 2], "syncs": [1, 0], "bytes_written": [40_960, 20_000_000]}
    counts |= {"writers": [1, 2], "sharers": [1, 2], "consecutive_writes": [10, 0], "small_writes": 0}
    outputs = pd.DataFrame(counts).assign(neighbours=1, nodes=1, seconds=1, buffered=False, crosses_nodes=False)
    seconds = predict_writes(load_model(WITH_WRITES).writes, outputs)
    assert list(seconds.shared_seconds) == pytest.approx([0.01404096, 0.0155])
    assert list(seconds.local_seconds) == pytest.approx([0.00056056, 2 * 0.10002], rel=1e-4)


def test_a_saved_model_reads_back_also_after_an_editor_on_windows(tmp_path):
    save_model(load_model(FIXTURE), tmp_path / "m")
    (tmp_path / "m").write_text((tmp_path / "m").read_text(), "utf-8-sig", newline="\r\n")
    assert load_model(tmp_path / "m") == load_model(FIXTURE)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 2', '"version": 3, "novel": 1', "version 3.*upgrade"),
        ("stager-model", "other", "not a storage model"),
        ('"measurements": {}\n}', "", "not a storage model"),
        ("[1, 22.5,", "[99, 22.5,", "damaged at local.timing.trees"),
        ("1.386294", "NaN", "damaged at local.timing.trees"),
        ("1.386294", "[" * 100_000, "not a storage model"),
        ('"readers": [1],', '"readers": [1, 2],', "a row of costs for each"),
        ('"seconds_per_file": 0.0001', '"seconds_per_file": -1', "damaged at copy.seconds_per_file"),
        ('"lookup_seconds": 0, ', "", "damaged at local.lookup_seconds"),
        ("[10, 22.5,", "[12, 22.5,", "damaged at writes.local.trees"),
        ('"writers": [1],', '"writers": [1, 2],', "numbers of writers, and a row of costs for each"),
        ('"aligned": [0, 1], ', "", "damaged at writes.ranges.aligned"),
    ],
    ids=range(12),
)
def test_a_bad_model_is_refused_by_name(tmp_path, old, new, cause):
    (tmp_path / "bad.json").write_text(WITH_WRITES.read_text().replace(old, new))
    with pytest.raises(StagerError, match=f"bad.json: .*{cause}"):
        load_model(tmp_path / "bad.json")


@pytest.mark.parametrize("fixture", [FIXTURE, WITH_WRITES])
def test_the_file_is_plain_json(tmp_path, fixture):
    save_model(load_model(fixture), tmp_path / "m")
    assert json.loads((tmp_path / "m").read_text()) == json.loads(fixture.read_text())
