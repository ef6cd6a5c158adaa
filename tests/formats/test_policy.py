from pathlib import Path

from stager.planning.plan import make_plan
from stager.planning.policy import load_policy
from tests.profiles.logs import planned, profile_of


def test_version_1_still_opens():
    policy = load_policy(Path(__file__).with_name("version-1.policy.yaml"))
    profile = profile_of(["/far/a.py", "/far/val/b.jpg", "/other/c.png"], size=10, bytes_read=10)
    assert planned(make_plan(profile, policy)) == ["/far/a.py"]
