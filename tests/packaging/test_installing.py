import json
import os
import platform
import pwd
import shutil
import sys

import pytest

from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.install import install
from tests.support.needs import need


@pytest.fixture
def run_without_root(public_folder):
    home = public_folder()
    identity = {}
    if os.geteuid() == 0:
        nobody = pwd.getpwnam("nobody")
        os.chown(home, nobody.pw_uid, nobody.pw_gid)
        identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    return lambda *command: run(
        "/usr/bin/env", "-i", f"HOME={home}", "PATH=/usr/bin:/bin", *command, cwd=home, **identity
    )


def check_demo(prefix, run_without_root):
    has_darshan_wheel = platform.machine() == "x86_64" and any(prefix.glob("lib/python3.1[012]"))
    package = run_without_root(prefix / "bin/python", "-c", "import stager; print(stager.__file__)").stdout
    assert package.startswith(str(prefix))
    result = run_without_root(prefix / "bin/stager", "demo")
    assert "Plan from the Darshan log" in result.stdout or not has_darshan_wheel
    assert "The same result" in result.stdout
    assert "Traceback" not in result.stderr


def test_demo_runs_from_the_wheel(installed, run_without_root):
    check_demo(installed, run_without_root)


def test_demo_runs_from_a_git_url(tmp_path, public_folder, run_without_root):
    """With only the declared dependencies, and the files that git does not ignore."""
    need(shutil.which("git"), "git")
    run("git", "init", tmp_path)
    git = ["git", f"--git-dir={tmp_path}/.git", f"--work-tree={CHECKOUT}", "-c", "user.name=test", "-c", "user.email="]
    run(*git, "add", "--all", cwd=CHECKOUT)
    run(*git, "commit", "--message=Snapshot", cwd=CHECKOUT)
    check_demo(install(f"git+file://{tmp_path}", public_folder(), borrow=False), run_without_root)


@pytest.fixture(scope="module")
def on_python313(wheel, public_folder):
    python = os.environ.get("STAGER_TEST_PYTHON313") or (sys.version_info[:2] == (3, 13) and sys.executable)
    need(python, "Python 3.13, named by STAGER_TEST_PYTHON313")
    prefix = install(wheel, public_folder(), python, borrow=False)
    assert (prefix / "lib/python3.13").is_dir()
    return prefix / "bin/stager"


def test_python313_plans_and_runs_from_a_file_list(on_python313, dataset, tmp_path):
    data = dataset(5)
    plan, stats = tmp_path / "plan", tmp_path / "stats.json"
    run(on_python313, "plan", data.write_list(tmp_path / "files.txt"), "-o", plan)
    options = ["--manifest", plan, "--dest", tmp_path, "--wait", "all", "--stats", stats]
    staged = run(on_python313, "run", *options, "--", "cksum", *data)
    assert staged.stdout == run("cksum", *data).stdout
    assert json.loads(stats.read_text())["hits"] == 5


def test_python313_says_why_it_cannot_read_a_darshan_log(on_python313):
    log = min((CHECKOUT / "tests/data/darshan").rglob("*.darshan"))
    result = run(on_python313, "plan", log, check=False)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "PyDarshan" in line


def test_python313_runs_the_demo(on_python313):
    assert "The same result" in run(on_python313, "demo").stdout
