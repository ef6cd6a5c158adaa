import json
from pathlib import Path

import pytest

from stager.planning.model_file import load_model, save_model
from stager.planning.prediction import predict
from stager.profiles.table import Files, Profile, Totals
from stager.util.errors import StagerError

FIXTURE = Path(__file__).with_name("version-1.model.json")


def test_version_1_still_predicts_the_same():
    sizes = [1_000_000, 10_000_000]  # the second is read in a piece above the tree's threshold
    files = Files.of(
        [b"/a", b"/b"], size=sizes, extent=sizes, bytes_read=[2_000_000, sizes[1]], opens=[2, 1], reads=[2, 1]
    )
    prediction = predict(load_model(FIXTURE), Profile(files, Totals.of(files)))
    assert prediction.shared == pytest.approx([0.0075, 0.013])
    assert prediction.local == pytest.approx([2 * 0.00052, 4 * 0.00502], rel=1e-4)
    assert prediction.copy == pytest.approx([0.0021, 0.0201])


def test_a_saved_model_reads_back_also_after_an_editor_on_windows(tmp_path):
    save_model(load_model(FIXTURE), tmp_path / "m")
    (tmp_path / "m").write_text((tmp_path / "m").read_text(), "utf-8-sig", newline="\r\n")
    assert load_model(tmp_path / "m") == load_model(FIXTURE)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"version": 1', '"version": 2, "novel": 1', "version 2.*upgrade"),
        ("stager-model", "other", "not a storage model"),
        ('"measurements": {}\n}', "", "not a storage model"),
        ("[1, 22.5,", "[99, 22.5,", "damaged at local.timing.trees"),
        ("1.386294", "NaN", "damaged at local.timing.trees"),
        ("1.386294", "[" * 100_000, "not a storage model"),
        ('"readers": [1],', '"readers": [1, 2],', "a row of costs for each"),
        ('"seconds_per_file": 0.0001', '"seconds_per_file": -1', "damaged at copy.seconds_per_file"),
        ('"lookup_seconds": 0, ', "", "damaged at local.lookup_seconds"),
    ],
    ids=range(9),
)
def test_a_bad_model_is_refused_by_name(tmp_path, old, new, cause):
    (tmp_path / "bad.json").write_text(FIXTURE.read_text().replace(old, new))
    with pytest.raises(StagerError, match=f"bad.json: .*{cause}"):
        load_model(tmp_path / "bad.json")


def test_the_file_is_plain_json(tmp_path):
    save_model(load_model(FIXTURE), tmp_path / "m")
    assert json.loads((tmp_path / "m").read_text()) == json.loads(FIXTURE.read_text())
