"""Whatever state the shell leaves a command in, `stager run` runs it as the shell would."""

import json
import os
import shlex
import sys

import pytest

from stager.job import environment
from stager.util import watchdog
from stager.util.errors import StagerError
from tests.support.commands import run
from tests.support.jobs import warnings_in

STAGER = f"{shlex.quote(sys.executable)} -m stager"


@pytest.fixture
def shell(dataset, manifest, dest, tmp_path):
    """Runs a script in which `staged` is `stager run` on the manifest $M of the one file $F."""
    data = dataset(1)
    variables = {"M": manifest(data), "F": data[0], "D": dest}
    start = f'staged() {{ {STAGER} run --manifest "$M" --dest "$D" --wait all "$@"; }}; export -f staged; '
    return lambda script: run("bash", "-c", start + script, env=variables, cwd=tmp_path, check=False)


@pytest.mark.parametrize("streams", ["2>&-", "<&- >&- 2>&-", "2>/dev/full"])
def test_closed_or_full_streams_change_nothing(shell, streams, tmp_path, dest):
    result = shell(f"staged --stats stats -- sh -c 'cp $F copy; exit 3' {streams}")
    assert result.returncode == 3
    assert json.loads((tmp_path / "stats").read_text())["hits"] == 1
    assert not list(dest.iterdir())


def test_a_closed_stream_stays_closed_for_the_command(shell):
    assert shell("staged -- test -e /proc/self/fd/0 <&-").returncode == 1


def test_a_warning_that_cannot_be_written_does_not_stop_the_job(shell):
    result = shell("D=/no/such/folder staged -- echo ran 2>/dev/full")
    assert (result.returncode, result.stdout) == (0, "ran\n")


def test_a_full_output_is_one_line_and_a_failure(shell):
    result = shell(f"{STAGER} show $M >/dev/full")
    assert (result.returncode, result.stderr) == (1, "stager: No space left on device\n")


def test_a_removed_working_folder(shell):
    result = shell(f"mkdir gone; cd gone; rmdir ../gone; {STAGER} stage $M --dest $D && staged -- echo ran")
    assert (result.returncode, result.stdout) == (0, "ran\n")
    assert ["gone (deleted)" in line for line in warnings_in(result.stderr)] == [True]


def test_a_pipe_is_named_as_the_cause(shell):
    result = shell(f"{STAGER} run --manifest <(cat $M) --dest $D -- echo ran")
    assert result.stdout == "ran\n" and "pipe" in warnings_in(result.stderr)[0]


def test_a_tilde_that_the_shell_left_alone(shell, home, tmp_path):
    assert shell(f"staged --stats=~/stats -- true && {STAGER} stage $M --dest=~/scratch").returncode == 0
    assert (home / "stats").exists() and list((home / "scratch").iterdir()) and not (tmp_path / "~").exists()


def test_stats_follow_the_output_that_they_share(shell):
    assert shell("staged --stats /dev/stdout -- echo result > out; cat out").stdout.startswith("result\n{")


def test_a_script_without_a_first_line_and_the_plain_locale(shell):
    script = "echo 'echo $1 $LC_CTYPE' > job; chmod +x job; unset LC_ALL; LC_CTYPE=C staged -- ./job word"
    assert shell(script).stdout == "word C\n"


def test_the_outer_job_sees_what_an_inner_one_wrote(shell):
    assert shell("""staged -- bash -c 'staged -- sh -c "echo new > $F"; head -c 9 $F'""").stdout == "new\n"


def test_a_copier_that_gave_up_leaves_only_its_warning(shell):
    assert len(shell("staged --budget 1 -- cp $F copy").stderr.splitlines()) == 1


def test_names_that_the_loader_or_apptainer_would_split(monkeypatch):
    assert "scratch" not in environment.preload_variables({}, {}, ["/scratch,1"])["APPTAINER_BIND"]
    monkeypatch.setattr(environment, "bundled", lambda name: f"/my tools/{name}")
    with pytest.raises(StagerError, match="blank"):
        environment.loadable_library("/my scratch")


def test_time_spent_suspended_is_not_taken_for_a_hang(monkeypatch):
    monkeypatch.setattr(watchdog.time, "monotonic", iter([0, 0, 0.5, 600, 600.5]).__next__)
    watch = watchdog.Watchdog()
    seconds = [watch.seconds(sign) for sign in "aaab"]
    monkeypatch.undo()
    assert seconds == [0, 0.5, 1.5, 0]


def test_a_manifest_follows_moved_data_and_takes_no_policy(shell):
    result = shell("mv data0 moved; staged --remap data0=moved --policy all -- cp moved/*/* copy")
    assert "served 1 of 1 open" in result.stderr
    assert ["give it as --profile" in line for line in warnings_in(result.stderr)] == [True]


def test_paths_near_the_longest_leave_nothing_behind(shell, manifest, tmp_path, dest):
    room = 4094 - len(f"{dest}/stager-{os.geteuid()}-123456789abc/files{tmp_path}/f")
    folder = tmp_path.joinpath(*["d" * 99] * (room // 100 - 1), "e" * (room % 100 + 99))
    folder.mkdir(parents=True)
    (folder / "f").write_text("text")
    result = shell(f"M={manifest([folder / 'f'])} staged -- cat {folder}/f")
    assert result.stdout == "text" and "served 1 of 1" in result.stderr
    assert not warnings_in(result.stderr) and not list(dest.iterdir())


def test_a_name_that_the_locale_cannot_show(shell, manifest):
    plan = manifest([("/data/é", 1)])
    assert "/data/\\xe9" in shell(f"PYTHONIOENCODING=ascii {STAGER} show {plan}").stdout
