"""A second copy of the package, whose C parts are built with sanitizers."""

import functools
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.needs import need

RUNTIMES = {"address,undefined": "libasan.so", "thread": "libtsan.so"}
SITE = """
import os, sys
# An editable install's import hook would find the checkout first.
sys.meta_path[:] = [hook for hook in sys.meta_path if "editable" not in hook.__module__]
# The agent may be started without LD_PRELOAD.
if "LD_PRELOAD" not in os.environ:
    os.execve(sys.executable, sys.orig_argv, os.environ | dict(LD_PRELOAD={runtime!r}))
"""


@dataclass
class Sanitized:
    kind: str
    root: Path
    runtime: str

    @property
    def preload(self):
        """The address sanitizer would answer some calls before the library saw them; the other must be first."""
        libraries = [str(self.root / "stager/bundled/libstager-preload.so"), self.runtime]
        return ":".join(reversed(libraries) if self.kind == "thread" else libraries)

    def stager(self, *arguments):
        """Reports go to files, since the agent's standard error is not the job's."""
        common = f"log_path={self.root}/report"
        env = {
            "PYTHONPATH": self.root,
            "ASAN_OPTIONS": f"{common}:detect_leaks=0:verify_asan_link_order=0",
            "UBSAN_OPTIONS": common,
            "TSAN_OPTIONS": f"{common}:die_after_fork=0",
        }
        # The runtimes need addresses that a kernel's randomisation may take.
        job = run("setarch", "-R", sys.executable, "-m", "stager", *arguments, env=env, cwd=self.root, check=False)
        reports = ""
        for report in self.root.glob("report.*"):
            reports += report.read_text()
            report.unlink()
        assert not reports, reports
        assert job.returncode == 0, job.stderr
        return job


@pytest.fixture(scope="session")
def sanitized(tmp_path_factory):
    @functools.cache
    def build(kind):
        runtime = shutil.which("gcc") and run("gcc", f"-print-file-name={RUNTIMES[kind]}").stdout.strip()
        need(runtime and os.path.isabs(runtime), f"gcc with {RUNTIMES[kind]}")
        root, cmake = tmp_path_factory.mktemp("sanitized"), Path(sys.executable).with_name("cmake")
        shutil.copytree(CHECKOUT / "stager", root / "stager", ignore=shutil.ignore_patterns("bundled"))
        options = f"-DSANITIZE={kind}", "-DCMAKE_C_COMPILER=gcc", "-DCMAKE_C_FLAGS=-g -Og"
        run(cmake, "-S", CHECKOUT, "-B", root / "build", *options)
        run(cmake, "--build", root / "build", "--parallel", 2)
        run(cmake, "--install", root / "build", "--prefix", root)
        (root / "sitecustomize.py").write_text(SITE.format(runtime=runtime))
        find = "from stager.installation import bundled; print(bundled('libstager.so'))"
        env = {"PYTHONPATH": root, "LD_PRELOAD": ""}
        assert run(sys.executable, "-c", find, env=env, cwd=root).stdout.startswith(str(root))
        return Sanitized(kind, root, runtime)

    return build
