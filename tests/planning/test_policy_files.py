import pytest

from stager.planning.plan import make_plan
from stager.planning.policy import load_policy
from stager.util.errors import StagerError
from tests.profiles.logs import planned, profile_of

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
MERGE_BOMB = "a0: &a0 {x: y}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))


@pytest.fixture
def policy(tmp_path):
    def load(text):
        (tmp_path / "mine.yaml").write_bytes(text.encode())
        return load_policy(tmp_path / "mine.yaml")

    return load


@pytest.mark.parametrize(
    "rules, expected",
    [
        ("include: {path: '*.jpg'}", "ab"),
        ("include: {path: a.jpg}", "a"),
        ("include: {path: val/}", "b"),
        ("include: {path: /far/**/*.h5}", "c"),
        ("include: {path: ~/*}", "d"),
        ("include: [{size: {at-most: 1000}}, {reads: {above: 100}}]", "ac"),
        ("include: {size: {at-least: 1kB, below: 2kB}}", "a"),
        ("include: {class: [small, small-reads]}\nexclude: {path: ['*.txt', train]}", "bc"),
        ("\ufeffInclude:\r\n\r\n  - CLASS: Small_Reads\r\n    Read_Size: {At_Most: 64 kib}\r\n", "c"),
    ],
)
def test_rules(policy, home, rules, expected):
    paths = {"a": "/far/train/a.jpg", "b": "/far/val/b.jpg", "c": "/far/c.h5", "d": f"{home}/far/d.txt"}
    sizes = [1000, 2000, 10**7, 3000]
    profile = profile_of(paths.values(), size=sizes, bytes_read=sizes, reads=[1, 1, 5000, 1])
    assert planned(make_plan(profile, policy(rules))) == [paths[letter] for letter in expected]


def test_code_can_be_asked_for(policy):
    assert planned(make_plan(profile_of(["/far/a.py"], size=1), policy("include: {}\nstage-code: yes"))) == [
        "/far/a.py"
    ]


@pytest.mark.parametrize(
    "text, message",
    [
        ("include:\n  - class: small\n    sise: 1", "line 3: unknown key 'sise'.*size"),
        ("include:\n  - class: small\n  - class: [small, tiny]", "line 3: class: 'tiny' is not one of small, "),
        ("include:\n  - size:\n      below: lots", "line 3: below: 'lots' is not a size"),
        ("include:\n  - size: 2MB", "line 2: size: give a bound"),
        ("include:\n  - reads: {above: 5, below: 2}", "line 2: reads: no value"),
        ("include:\n  - path: *.jpg", "line 2: .*quote"),
        ("include: {}\nInclude: {}", "line 2: .*twice"),
        ("include:\n\t- class: small", "line 2"),
        ("", "line 1: include: a policy needs"),
        ("off", "line 1: expected `key: value`"),
        ("- small", "line 1: expected `key: value`"),
        ("new-key: 1\nversion: 2", "line 2: version 2 is newer"),
        pytest.param(BOMB, "limit of 20,000 values", id="aliases"),
        pytest.param(MERGE_BOMB, "limit of (20,000 values|16 levels)", id="merges"),
        pytest.param("include: " + "[" * 100, "limit of 16 levels", id="nesting"),
        pytest.param("include: &a [*a]", "holds itself", id="cycle"),
        pytest.param("#" * 300_000, "limit of 256 KiB", id="size"),
    ],
)
def test_mistakes_are_named(policy, text, message):
    with pytest.raises(StagerError, match=rf"mine\.yaml.*{message}"):
        policy(text)


def test_a_wrong_name_lists_the_right_ones():
    with pytest.raises(StagerError, match="reread, small-files, small-reads, all"):
        load_policy("small-file")
    assert load_policy("Small_Files").name == "small-files"


@pytest.mark.parametrize("glob", ["\u201c*.json\u201d", "*.{json,yaml}", "$PWD/b.json", "*.JSON"])
def test_a_glob_that_matches_nothing_is_named(policy, glob):
    rules = policy(f"include: {{path: '*.jpg'}}\nexclude: {{path: ['a.*', '{glob}']}}")
    (warning,) = make_plan(profile_of(["/data/a.jpg", "/data/b.json"]), rules, check_sizes=False).warnings
    assert f"the glob {glob} matches no file" in warning
