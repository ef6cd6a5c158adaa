"""A URL is not looked up, so any piece of a line that looks like one would pass."""

from stager.profiles.lists import read_file_list
from stager.settings.remap import Remap


def test_json_lines_are_not_cut_at_blanks(tmp_path):
    (tmp_path / "set.jsonl").write_text("".join(f'{{"image": "s3://set/{name}.jpg", "label": 1}}\n' for name in "ab"))
    assert read_file_list(str(tmp_path / "set.jsonl"), Remap(())) == [b"s3://set/a.jpg", b"s3://set/b.jpg"]
