"""`stager run` must look like the command itself to whoever started it."""

import os
import signal
import subprocess
import sys
import time

import pytest


@pytest.fixture
def under(dataset, manifest, dest):
    return ["run", "--manifest", manifest(dataset(3)), "--dest", dest, "--"]


def start(under, script):
    command = [sys.executable, "-m", "stager", *under, sys.executable, "-c", script]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    return process, process.stdout.readline()


def test_streams_and_status_pass_through(stager, under, dest):
    result = stager(*under, "sh", "-c", "cat; echo oops >&2; exit 7", input="--text\n", check=False)
    assert (result.returncode, result.stdout) == (7, "--text\n")
    assert [line for line in result.stderr.splitlines() if not line.startswith("stager: ")] == ["oops"]
    assert not list(dest.iterdir())


def test_a_closed_folder_on_the_path_is_no_command(stager, under, tmp_path):
    (closed := tmp_path / "closed").symlink_to(closed)  # a loop stops root too
    result = stager(*under, "no-such-program", env={"PATH": f"{closed}:/usr/bin:/bin"}, check=False)
    assert result.returncode == 127 and "no-such-program: command not found" in result.stderr


def test_a_command_that_cannot_start(stager, under, tmp_path, dest):
    result = stager(*under, "no-such-program", check=False)
    assert result.returncode == 127 and "no hits" not in result.stderr
    assert stager(*under, tmp_path, check=False).returncode == 126
    assert not list(dest.iterdir())


def test_a_signal_reaches_the_command(under):
    script = "import signal as s; s.pthread_sigmask(0, [10]); print(flush=True); exit(s.sigwait([10]) + 30)"
    process, _ = start(under, script)
    process.send_signal(signal.SIGUSR1)
    assert process.wait() == 40


def test_the_command_lives_through_a_suspension(under):
    script = "import signal as s; s.pthread_sigmask(0, [10]); print(flush=True); exit(s.sigwait([10]) + 30)"
    process, _ = start(under, script)
    for number in (signal.SIGSTOP, signal.SIGCONT) * 2:
        process.send_signal(number)
        time.sleep(0.4)  # longer than it waits for a signal at a time
    process.send_signal(signal.SIGUSR1)
    assert process.wait() == 40


def test_an_interrupt_during_the_wait_stops_the_calling_script_too(tmp_path, dest, wait_until):
    os.mkfifo(tmp_path / "plan")  # which never comes
    options = ["--profile", tmp_path / "plan", "--dest", dest, "--wait", "all"]
    process = subprocess.Popen(
        [sys.executable, "-m", "stager", "run", *options, "--", "echo", "ran"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with open(tmp_path / "plan", "w"):
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=20)[0] == b""
    assert process.returncode == -signal.SIGINT
    wait_until(lambda: not list(dest.iterdir()))


def test_it_dies_of_the_commands_signal_after_cleaning(under, dest):
    process, _ = start(under, "import time; print(flush=True); time.sleep(60)")
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    assert not list(dest.iterdir())


def test_killing_it_ends_the_command_and_the_agent_cleans_up(under, dest, wait_until):
    process, _ = start(under, "import time; print(flush=True); time.sleep(600)")
    process.kill()
    assert process.communicate(timeout=20)[0] == ""
    wait_until(lambda: not list(dest.iterdir()))


def test_the_command_starts_with_the_signals_and_locale_that_it_would_have(stager, under):
    probe = ["sh", "-c", 'grep -E "^Sig(Blk|Ign)" /proc/self/status; echo "[$LC_CTYPE]"']
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("LC_", "LANG"))}
    outputs = [
        subprocess.check_output([*prefix, *probe], env=plain)
        for prefix in ([], [sys.executable, "-m", "stager", *under])
    ]
    assert outputs[0] == outputs[1]


def test_an_existing_preload_stays_first(stager, under):
    preloads = stager(*under, "printenv", "LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"}).stdout.strip().split(":")
    assert [os.path.basename(name) for name in preloads] == ["libm.so.6", "libstager-preload.so"]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["--", "true"], "--manifest, --profile or --name, or --outputs"),
        (["--manifest", "m"], "no command"),
        (["--manifest", "m", "--budget", "lots", "--", "true"], "500MB"),
        (["--manifest", "m", "--wait", "120%", "--", "true"], "none, all"),
        (["--manifest", "a.tar=d", "--manifest", "b.tar=d", "--", "true"], "join tars with cat"),
        (["--profile", "p", "--policy", "smol", "--", "true"], "small-files"),
    ],
)
def test_wrong_usage(stager, arguments, advice):
    result = stager("run", *arguments, check=False)
    assert result.returncode == 2 and advice in result.stderr
