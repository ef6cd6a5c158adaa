"""However a program is built and started, it runs as it does without stager, and is served or named in the summary."""

import json
import os
import shutil
from pathlib import Path

import pytest

from stager.recording import read_recording
from tests.support.commands import run
from tests.support.jobs import STAGER
from tests.support.needs import need

READER = Path(__file__).with_name("reader.c")
OPENS_PER_FILE = 6
# The sanitizers need addresses that a kernel's randomisation may take.
FIXED_ADDRESSES = "setarch", "-R"
STATIC_STARTER = "#include <unistd.h>\nint main(int count, char **words) { return execv(words[1], words + 1); }"


def compiled(program, compiler, *options, source=None):
    need(shutil.which(compiler), compiler)
    run(compiler, "-x", "c", "-", "-pthread", "-o", program, *options, input=source or READER.read_text())
    return program


@pytest.fixture
def staged(dataset, manifest, dest, tmp_path):
    """Runs a command on three files, alone and under stager, and gives the summary."""
    data = dataset(3)
    (tmp_path / "recording").mkdir()

    def compare(*command, env=None):
        alone = run(*FIXED_ADDRESSES, *command, *data, env=env)
        options = "--manifest", manifest(data), "--dest", dest, "--wait", "all", "--stats", tmp_path / "stats"
        env = {"STAGER_RECORD": tmp_path / "recording", **(env or {})}
        job = run(*FIXED_ADDRESSES, STAGER, "run", *options, "--", *command, *data, env=env)
        assert job.stdout == alone.stdout
        assert [line for line in job.stderr.splitlines() if not line.startswith("stager: ")] == []
        assert "warning" not in job.stderr
        return json.loads((tmp_path / "stats").read_text())

    return compare


def unserved(summary):
    return [remark.partition(": ")[2] for remark in summary["remarks"] if "cannot be served" in remark]


@pytest.mark.parametrize(
    "build",
    [
        "gcc -fsanitize=address",
        "gcc -fsanitize=leak",
        "gcc -fsanitize=undefined",
        "clang -fsanitize=address",
        "musl-gcc",
    ],
)
def test_is_served_and_recorded_also_as_a_static_programs_child(staged, tmp_path, build):
    reader = compiled(tmp_path / "reader", *build.split())
    starter = compiled(tmp_path / "starter", "cc", "-static", source=STATIC_STARTER)
    summary = staged(starter, reader)
    assert summary["hits"] == 3 * OPENS_PER_FILE
    assert unserved(summary) == ["starter (static)"]
    assert len(read_recording(tmp_path / "recording").paths) >= 3


def test_address_sanitizer_keeps_the_jobs_options_and_still_finds_faults(staged, tmp_path):
    source = """#include <stdlib.h>
        const char *__asan_default_options(void) { return "exitcode=42"; }
        int main(void) { volatile char *block = malloc(1); return block[1]; }"""
    faulty = compiled(tmp_path / "faulty", "gcc", "-fsanitize=address", source=source)
    script = 'ASAN_OPTIONS=symbolize=0 "$0" 2>"$0.log"; echo $? "$ASAN_OPTIONS"; grep -q heap-buffer-overflow "$0.log"'
    assert not unserved(staged("sh", "-c", script, faulty))


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        ("gcc -fsanitize=thread", "thread or memory sanitizer"),
        ("clang -fsanitize=thread", "thread or memory sanitizer"),
        ("clang -fsanitize=memory", "thread or memory sanitizer"),
        ("musl-gcc -static", "static"),
        ("gcc -static-pie", "static"),
    ],
)
def test_reads_the_source_and_is_named(staged, tmp_path, build, reason):
    compiled(tmp_path / "reader", *build.split())
    summary = staged("env", "reader", env={"PATH": f"{os.environ['PATH']}:{tmp_path}"})
    assert (summary["hits"], unserved(summary)) == (0, [f"reader ({reason})"])


def test_a_set_gid_program_reads_the_source_and_is_named(staged, tmp_path):
    need(os.geteuid() == 0, "root, to give a program to another group")
    reader = compiled(tmp_path / "reader", "cc")
    os.chown(reader, 0, 61001)
    reader.chmod(0o2755)
    summary = staged("sh", "-c", '"$0" "$@"; true', reader)
    assert (summary["hits"], unserved(summary)) == (0, ["reader (set-uid or set-gid)"])


def test_is_served_on_glibc_2_17(staged, tmp_path):
    prefix = os.environ.get("STAGER_TEST_OLD_GLIBC")
    need(prefix, "a conda prefix with sysroot_linux-64=2.17 in STAGER_TEST_OLD_GLIBC")
    root = Path(prefix, "x86_64-conda-linux-gnu/sysroot")
    linking = f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath={root}/lib64"
    places = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64"]
    reader = compiled(tmp_path / "reader", "cc", *places, linking)
    assert b"__fxstat" in reader.read_bytes()
    assert staged(reader)["hits"] == 3 * OPENS_PER_FILE
