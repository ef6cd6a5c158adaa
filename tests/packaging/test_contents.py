import os
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.support import CHECKOUT
from tests.support.needs import need


@pytest.fixture(scope="module")
def members(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_wheel_holds_the_native_libraries(members, wheel):
    libraries = {Path(name).name for name, content in members.items() if content.startswith(b"\x7fELF")}
    assert "libstager.so" in libraries
    assert any("preload" in name for name in libraries)
    assert "-py3-none-linux_" in wheel.name


@pytest.mark.parametrize("folder", ["policies", "configs", "plugins/slurm_spank"])
def test_wheel_holds_the_bundled_folder(members, folder):
    source = CHECKOUT / folder
    files = [path for path in source.rglob("*") if path.is_file()]
    assert files
    for path in files:
        assert members[f"stager/bundled/{path.relative_to(source.parent)}"] == path.read_bytes()


@pytest.mark.parametrize("name", ["report.html", "report.css"])
def test_wheel_holds_the_templates_of_the_report(members, name):
    path = f"stager/report/templates/{name}"
    assert members[path] == (CHECKOUT / path).read_bytes()


def test_wheel_holds_the_licence_and_one_package(members):
    assert {name.split("/")[0] for name in members if not name.startswith("slurm_stager-")} == {"stager"}
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in members)


@pytest.mark.parametrize(("variable", "pattern"), [("LOGS", "*.darshan"), ("TRACES", "**/*.[gi][zt]*")])
def test_no_public_log_or_trace_is_shipped(variable, pattern, members, distributions):
    logs = os.environ.get(f"STAGER_TEST_{variable}")
    need(logs, f"other projects' files, in the folder public of STAGER_TEST_{variable}")
    public = {log.read_bytes() for log in Path(logs, "public").glob(pattern)}
    assert public
    (sdist,) = distributions.glob("*.tar.gz")
    with tarfile.open(sdist) as archive:
        sources = {member.name: archive.extractfile(member).read() for member in archive if member.isfile()}
    assert not [name for name, content in (members | sources).items() if content in public]


def test_wheel_holds_the_bindings_that_the_build_derives(members):
    assert members["stager/store/bindings.py"] == (CHECKOUT / "stager/store/bindings.py").read_bytes()
