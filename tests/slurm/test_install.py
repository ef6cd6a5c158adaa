import os

import pytest

from stager.settings.config import load_config
from tests.support.commands import run
from tests.support.needs import need


@pytest.fixture
def install(stager, tmp_path):
    need(os.path.exists("/usr/include/slurm/spank.h"), "Slurm's headers")
    return lambda *options, **settings: stager("slurm", "install", "--prefix", tmp_path, *options, **settings)


def test_it_prints_one_optional_line_and_exports_only_spanks_symbols(install, tmp_path):
    strict = {"CFLAGS": "-Wall -Wextra -Wshadow -Wno-unused-parameter -Werror"}
    (line,) = install("--scratch", "/local/a: #b", env=strict).stdout.splitlines()
    kind, plugin, *_ = line.split()
    assert kind == "optional"
    symbols = run("nm", "-D", "--defined-only", "-j", plugin).stdout.split()
    assert "slurm_spank_init" in symbols
    assert all(name.startswith(("slurm_spank_", "plugin_", "spank_plugin_")) for name in symbols)
    assert [tier.path for tier in load_config(str(tmp_path / "etc/stager/site.yaml")).scratch] == ["/local/a: #b"]


def test_installing_again_keeps_the_site_file(install, tmp_path):
    install()
    site_file = tmp_path / "etc/stager/site.yaml"
    site_file.write_text("scratch: /mine\n")
    install()
    assert "other scratch" in install("--scratch", "/other", check=False).stderr
    assert site_file.read_text() == "scratch: /mine\n"


def test_a_failed_build_names_the_cause_and_keeps_the_old_plugin(install, tmp_path):
    install()
    plugin = (tmp_path / "lib/stager_spank.so").read_bytes()
    result = install(check=False, env={"CFLAGS": "-nostdinc"})
    assert (result.returncode, result.stdout) == (1, "")
    assert "libslurm-dev" in result.stderr
    assert (tmp_path / "lib/stager_spank.so").read_bytes() == plugin


def test_a_prefix_that_plugstack_cannot_hold_is_refused(stager, tmp_path):
    assert "blank" in stager("slurm", "install", "--prefix", tmp_path / "a b", check=False).stderr
