from pathlib import Path

import pytest

from stager.planning.plan import make_plan
from stager.planning.policy import load_policy
from stager.util.errors import StagerError
from tests.profiles.logs import planned, profile_of


def test_version_1_still_opens():
    policy = load_policy(Path(__file__).with_name("version-1.policy.yaml"))
    profile = profile_of(["/far/a.py", "/far/val/b.jpg", "/other/c.png"], size=10, bytes_read=10)
    assert planned(make_plan(profile, policy)) == ["/far/a.py"]


@pytest.mark.parametrize("glob", ["2024", "./2024/", "far//2024", "far/old/../2024", "[2024, 001]"])
def test_other_spellings_of_a_folder(tmp_path, glob):
    (tmp_path / "policy").write_text(f"include: {{path: {glob}}}\nexclude:\n# - class: small")
    profile = profile_of(["/far/2024/a.jpg", "/far/1/b.jpg"], size=10)
    assert planned(make_plan(profile, load_policy(tmp_path / "policy"))) == ["/far/2024/a.jpg"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [("include: {path: ../data}", "matches no path"), ("include: {path: [no]}", "quotes"), ("include:", "its rules")],
)
def test_a_rule_that_could_match_nothing_is_refused(tmp_path, text, cause):
    (tmp_path / "policy").write_text(text)
    with pytest.raises(StagerError, match=f"policy, line 1: .*{cause}"):
        load_policy(tmp_path / "policy")


def test_a_path_is_utf_8_in_any_locale(stager, dataset, tmp_path):
    wanted, _ = dataset(1, root=tmp_path / "data/café"), dataset(1, root=tmp_path / "data/cafe")
    (tmp_path / "policy").write_text("description: café\ninclude: {path: café}", "utf-8")
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0"}
    stager("plan", tmp_path / "data", "--policy", tmp_path / "policy", "-o", tmp_path / "plan", env=ascii_only)
    assert stager("show", "--paths", tmp_path / "plan").stdout == f"{wanted[0]}\n"
