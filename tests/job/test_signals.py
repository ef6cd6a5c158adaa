"""The command gets each signal as often as without stager, and starts with the same dispositions."""

import os
import pty
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.jobs import STAGER, children

CATCHABLE = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP})
COUNTER = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
if sys.argv[1:]:
    os.setpgid(0, 0)
print(os.getpid(), flush=True)
while True:
    print(signal.sigwaitinfo(signal.valid_signals()).si_signo, flush=True)
"""


@pytest.fixture
def under(dataset, manifest, dest):
    return [STAGER, "run", "--manifest", manifest(dataset(3)), "--dest", dest, "--"]


def to_all(process, number):
    """As Slurm does: each process of the job, one by one. The agent is left out, as most signals would end it."""
    for each in (process, *children(process)):
        if Path(f"/proc/{each}/comm").read_text() != "stager-agent\n":
            os.kill(each, number)


@pytest.mark.timeout(120)
@pytest.mark.parametrize("own_group", [[], ["yes"]], ids=["same-group", "own-group"])
@pytest.mark.parametrize("send", [os.kill, os.killpg, to_all])
def test_each_signal_arrives_once(under, send, own_group, wait_until):
    command = [*under, sys.executable, "-c", COUNTER, *own_group]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True) as job:
        try:
            command = int(job.stdout.readline())
            wait_until(lambda: [os.getpgid(each) for each in children(job.pid)[-2:]] == [os.getpgid(command)] * 2)
            for number in CATCHABLE:
                send(job.pid, number)
                assert int(job.stdout.readline()) == number  # a second one of the signal before would be read here
                time.sleep(0.005)
            time.sleep(0.2)
            os.kill(job.pid, signal.SIGRTMAX - 1)
            assert int(job.stdout.readline()) == signal.SIGRTMAX - 1
        finally:
            job.kill()


@pytest.mark.parametrize("ignored", [(), (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGINT, signal.SIGCHLD)])
def test_dispositions_mask_and_environment_are_the_callers(under, ignored):
    def prepare():
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2] if ignored else [])

    def shown(*command):
        environment = {"PATH": os.environ["PATH"], "HOME": os.environ["HOME"], "BASH_FUNC_module%%": "() { :; }"}
        return subprocess.check_output(command, preexec_fn=prepare, env=environment, text=True).splitlines()

    status = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    assert shown(*under, *status) == shown(*status)
    ours = ("STAGER_JOB", "LD_PRELOAD", "APPTAINER")
    assert [line for line in shown(*under, "env") if not line.startswith(ours)] == shown("env")


def test_a_shell_can_suspend_and_resume_it(under):
    shell, terminal = pty.fork()
    if not shell:
        script = 'set -m; "$@"; echo stopped $?; fg >/dev/null; echo ended $?'
        os.execvp("bash", ["bash", "-c", script, "-", *map(str, under), "sh", "-c", "echo ready; read line; exit 3"])
    with open(terminal, "r+b", buffering=0) as screen:
        for awaited, typed in ((b"ready", b"\x1a"), (b"stopped 148", b"go\n"), (b"ended 3", b"")):
            while awaited not in screen.readline():
                continue
            screen.write(typed)
    os.waitpid(shell, 0)


def test_it_stops_even_if_it_hears_of_the_commands_stop_first(under, wait_until):
    def state(process):
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0]

    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([*under, "sh", "-c", "echo $$; read line"], preexec_fn=os.setpgrp, **pipes) as job:
        try:
            os.kill(command := int(job.stdout.readline()), signal.SIGTSTP)
            wait_until(lambda: state(command) == "T")
            time.sleep(0.3)
            os.killpg(job.pid, signal.SIGTSTP)
            wait_until(lambda: state(job.pid) == "T")
        finally:
            os.killpg(job.pid, signal.SIGCONT)
        job.communicate(b"\n")
    assert job.returncode == 0


def test_the_job_outlives_the_supervisor(under, dest, wait_until):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*under, "sh", "-c", "echo; read line; exit 7"], text=True, **pipes) as job:
        job.stdout.readline()
        os.kill(children(job.pid)[0], signal.SIGKILL)
        errors = job.communicate("\n")[1]
    assert (job.returncode, errors.count("warning")) == (7, 1)
    wait_until(lambda: not list(dest.iterdir()))


@pytest.mark.parametrize("kilobytes", [8_000, 100_000, 200_000])
def test_the_job_runs_however_little_memory_python_gets(dest, kilobytes):
    script = (
        f'ulimit -v {kilobytes}; exec "$0" run --name job --dest {dest} -- sh -c "cat /etc/passwd; sleep 1.5; exit 7"'
    )
    done = subprocess.run(["sh", "-c", script, STAGER], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, Path("/etc/passwd").read_text())
    assert done.stderr.count("warning") <= 1 and all(line.startswith("stager: ") for line in done.stderr.splitlines())


def test_the_witness_is_found_by_the_commands_words_and_not_by_stagers_name(under, wait_until):
    with subprocess.Popen(
        [*under, "sh", "-c", "echo; read line"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as job:
        job.stdout.readline()
        lines = lambda: [Path(f"/proc/{each}/cmdline").read_bytes() for each in children(job.pid)]  # noqa: E731
        wait_until(lambda: b"signal-witness\0sh\0-c\0echo; read line\0" in lines())
        job.communicate(b"\n")


@pytest.mark.parametrize(("words", "printed"), [("-- echo right", "right\n"), ("echo git log -- echo wrong", "")])
def test_without_python_only_a_command_that_is_certain_is_run(words, printed):
    command = [STAGER, "run", "--no-preload", "--name", "job", *words.split()]
    done = subprocess.run(command, env=os.environ | {"PYTHONHOME": "/absent"}, capture_output=True, text=True)
    assert (done.stdout, done.returncode, done.stderr.count("\n")) == (printed, int(not printed), 1)
