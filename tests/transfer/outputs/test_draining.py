import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from stager.job import flushing, outputs
from stager.settings.request import Request, scratch_at
from stager.store.index import Index, TierUsage
from stager.transfer.bandwidth import Bandwidth
from stager.transfer.outputs import mirror, writers
from stager.transfer.outputs.copying import Carrier
from stager.transfer.outputs.snapshot import scan
from stager.util.errors import StagerError
from tests.support.jobs import STAGER, children
from tests.support.needs import need
from tests.transfer.outputs.conftest import shell, texts, tree

LARGE = bytes(range(256)) * 2000


@pytest.fixture
def left_behind(under):
    """Runs a script whose supervisor has been killed."""

    def start(script):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen([STAGER, *under, *shell(f"echo; read go; {script}")], text=True, **pipes) as job:
            job.stdout.readline()
            os.kill(children(job.pid)[0], signal.SIGKILL)
            assert "`stager flush`" in job.communicate("\n")[1]
        assert job.returncode == 1

    return start


def test_times_modes_and_links_arrive(stager, under, final, dest):
    script = 'mkdir -m 750 d; echo x >d/f; chmod 640 d/f; ln -s "$PWD/d" latest; touch -d @1000 d/f d; exit 3'
    assert stager(*under, *shell(script), check=False).returncode == 3
    found = tree(final)
    assert (found["d"][0], found["d"][3], found["d/f"]) == (0o40750, 10**12, (0o100640, b"x\n", ["d/f"], 10**12))
    assert (found["latest"][1], len(found), os.listdir(dest)) == (str(final / "d"), 3, [])


def test_a_large_file_is_shown_without_a_copy_and_can_be_moved_away(stager, under, final, tmp_path, slowfs, dest):
    (final / "old").mkdir()
    for name in ("old/model", "old/other"):
        (final / name).write_bytes(LARGE)
    mount = slowfs(final, None)
    under = ["run", "--outputs", mount.path, "--dest", dest, "--"]
    assert stager(*under, *shell("find . -type f -size +400k | wc -l; mv old new")).stdout == "2\n"
    assert mount.counters()["read_bytes"] == mount.counters()["written_bytes"] == 0
    done = stager(*under, *shell(f"tar cf {tmp_path}/saved.tar new/other; rm new/other; mv new/model {tmp_path}"))
    assert (tmp_path / "model").read_bytes() == LARGE and LARGE in (tmp_path / "saved.tar").read_bytes()
    assert "warning" not in done.stderr and list(tree(final)) == ["new"]


def test_a_stub_that_is_moved_away_unseen_goes_on_leading_to_its_file(stager, under, final, tmp_path):
    (final / "model").write_bytes(LARGE)
    done = stager(*under, *shell(f"env -i mv model {tmp_path}"))
    assert (tmp_path / "model").read_bytes() == LARGE and "keeps files that the job moved" in done.stderr


def test_an_open_log_shows_up_and_an_open_checkpoint_does_not(under, final, wait_until):
    script = "exec 3>train.log 4>model; echo one >&3; echo half >&4; read go; echo two >&3; read go; echo whole >&4"
    with subprocess.Popen([STAGER, *under, *shell(script)], stdin=subprocess.PIPE, bufsize=0) as job:
        for text in ("one\n", "one\ntwo\n"):
            wait_until(
                lambda text=text: (final / "train.log").exists() and (final / "train.log").read_text() == text, 60
            )
            assert not (final / "model").exists()
            job.stdin.write(b"\n")
    assert (job.returncode, (final / "model").read_text()) == (0, "half\nwhole\n")


def test_flush_inside_returns_when_all_that_is_closed_has_arrived(stager, under, final):
    assert stager(*under, *shell(f"echo x >f; {STAGER} flush; cat {final}/f")).stdout == "x\n"


def test_what_a_dead_job_left_is_named_kept_and_delivered_without_overwriting(stager, left_behind, final, dest):
    for name in ("replaced", "removed", "removed-and-redone"):
        (final / name).write_text("old")
    left_behind("printf mine >replaced; printf mine >new; rm removed removed-and-redone")
    for name in ("replaced", "removed-and-redone"):
        (final / name).write_text("newer")
    stager("clean", "--dest", dest)
    (folder,) = dest.iterdir()
    assert str(folder) in stager("status").stdout
    assert json.loads(stager("status", "--json").stdout)["outputs"][0]["destination"] == str(final)
    assert "newer work" in stager("flush").stderr
    held = {
        path.name.partition(".recovered")[0] + "*" * (".recovered" in path.name): path.read_text()
        for path in final.iterdir()
    }
    assert held == {"replaced": "newer", "replaced*": "mine", "new": "mine", "removed-and-redone": "newer"}
    assert not os.listdir(dest) and stager("status", check=False).returncode == 1


def test_the_next_job_on_the_node_finds_what_a_dead_one_left(stager, left_behind, under):
    left_behind("echo saved >checkpoint")
    assert stager(*under, *shell("cat checkpoint")).stdout == "saved\n"


def test_a_full_destination_fails_the_job_and_loses_nothing(stager, small_disk, dest, monkeypatch, capfd):
    final = small_disk("size=600k")
    (final / "old").write_bytes(LARGE)
    monkeypatch.setattr(flushing, "_RETRY_SECONDS", (0.01, 0.01))
    session = outputs.Outputs(Request(scratch=scratch_at(str(dest))), str(final), "key")
    os.unlink(f"{session.folder.tree.files}/old")
    with open(f"{session.folder.tree.files}/new", "wb") as file:
        file.write(LARGE)
    assert not session.end(lambda: None)
    errors = capfd.readouterr().err
    assert "No space left on device" in errors and session.folder.tree.files in errors
    assert [path.name for path in final.glob("[!.]*")] == ["old"]
    subprocess.run(["mount", "-o", "remount,size=2m", final], check=True)
    os.close(session._lease)
    stager("flush", "--dest", dest)
    assert {path.name: path.read_bytes() for path in final.glob("[!.]*")} == {"new": LARGE}


def test_drained_files_give_up_their_space(stager, small_disk, final):
    script = (
        f"for n in $(seq 12); do head -c 1000000 /dev/urandom >$n; md5sum $n >>sums; {STAGER} flush; sleep 0.3; done"
    )
    stager("run", "--outputs", final, "--dest", small_disk("size=6m"), "--", *shell(f"{script}; md5sum -c sums"))
    assert subprocess.run(["md5sum", "--quiet", "-c", "sums"], cwd=final).returncode == 0
    assert len(os.listdir(final)) == 13


@pytest.mark.parametrize(("options", "env"), [(["--dest", "/dev/null/x"], {}), ([], {"SLURM_JOB_NUM_NODES": 2})])
def test_where_it_cannot_be_staged_the_variable_names_the_destination(stager, final, options, env):
    done = stager("run", "--outputs", final, *options, "--", *shell(f"pwd; {STAGER} flush"), env=env)
    assert (done.stdout, done.stderr.count("warning")) == (f"{final}\n", 1)


def test_ranks_share_the_folder_and_each_end_waits_for_its_files(final, dest, tmp_path):
    rank = "echo $LOCAL_RANK >$LOCAL_RANK; until [ -e 0 -a -e 1 -a -e 2 ]; do sleep 0.05; done; sleep 0.$LOCAL_RANK"
    launcher = (
        "import os, subprocess, sys; ranks = [subprocess.Popen(sys.argv[1:], env=os.environ | {'LOCAL_RANK': str(n)})"
    )
    launcher += " for n in range(3)]; [rank.wait() for rank in ranks]"
    each = [
        "sh",
        "-c",
        f'"$@" && cat {final}/$LOCAL_RANK',
        "-",
        STAGER,
        "run",
        "--outputs",
        final,
        "--dest",
        dest,
        "--",
    ]
    printed = subprocess.check_output([sys.executable, "-c", launcher, *each, *shell(rank)], text=True)
    assert (sorted(printed.split()), sorted(os.listdir(final)), os.listdir(dest)) == (["0", "1", "2"],) * 2 + ([],)


def test_after_a_reboot_nothing_unsynced_takes_a_real_name(stager, left_behind, final, dest):
    for name in ("model", "older", "a.log"):
        (final / name).write_text("good")
    left_behind("printf 'perhaps lost' >model; : >a.log; rm older")
    (about,) = dest.glob("*/about.json")
    about.write_text(json.dumps(json.loads(about.read_text()) | {"boot": "an earlier one"}))
    assert "was not finished" in stager("flush").stderr
    unsynced = {"model.interrupted": "perhaps lost", "a.log.interrupted": ""}
    assert texts(final) == dict.fromkeys(("model", "older", "a.log"), "good") | unsynced


def test_a_late_flush_does_not_bring_back_what_a_later_job_has_changed(stager, left_behind, final):
    for name in ("rotated", "last"):
        (final / name).write_bytes(LARGE)
    left_behind("printf x >new")
    (final / "rotated").unlink()
    (final / "last").unlink()
    (final / "last").write_text("newer")
    assert "warning" not in stager("flush").stderr
    assert texts(final) == {"new": "x", "last": "newer"}


def test_what_another_wrote_meanwhile_is_kept_beside_the_jobs_file(stager, under, final):
    (final / "results").write_text("start ")
    done = stager(*under, *shell(f"sleep 0.05; printf other >>{final}/results; printf mine >>results"))
    assert sorted(texts(final).values()) == ["start mine", "start other"] and "another wrote it" in done.stderr
    assert (final / "results").read_text() == "start mine"


def test_a_purge_of_scratch_deletes_nothing_at_the_destination(stager, under, final, dest):
    (final / "old").write_text("kept")
    os.utime(final / "old", (10**9, 10**9))
    done = stager(*under, *shell(f"printf x >new; env -i find {dest} -type f -mtime +7 -delete; test ! -e old"))
    assert texts(final) == {"old": "kept", "new": "x"} and "was purged" in done.stderr


def test_a_job_that_sweeps_its_scratch_keeps_its_outputs(stager, under, final, dest):
    stager(*under, *shell(f"printf x >new; find {dest} -mindepth 1 -delete"))
    assert texts(final) == {"new": "x"}


def test_a_flush_outside_leaves_a_job_alone_whose_supervisor_has_died(stager, under, final):
    command = [STAGER, *under, *shell("echo; read go; printf x >late")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        os.kill(children(job.pid)[0], signal.SIGKILL)
        assert "still runs" in stager("flush").stderr
        job.communicate(b"\n")
    stager("flush")
    assert texts(final) == {"late": "x"}


def test_a_flush_inside_drains_by_itself_once_the_supervisor_has_died(left_behind, final):
    (final / "model").write_bytes(LARGE)
    inode = (final / "model").stat().st_ino
    left_behind(f"mv model moved; {STAGER} flush")
    assert [(path.name, path.stat().st_ino) for path in final.glob("[!.]*")] == [("moved", inode)]


def test_a_run_inside_a_run_shares_its_folder(stager, under, final):
    inner = f"""{STAGER} run --outputs {final} -- sh -c 'cd "$STAGER_OUTPUTS"; cat one; printf 2 >two'"""
    assert stager(*under, *shell(f"printf 1 >one; {inner}; cat two")).stdout == "12"
    assert texts(final) == {"one": "1", "two": "2"}


def test_ctrl_c_stops_the_wait_and_leaves_the_terminal_and_the_outputs_whole(stager, under, final, tmp_path):
    (slow := tmp_path / "slow.yaml").write_text("bytes_per_second: 100kB")
    screen, terminal = os.openpty()
    variables = os.environ | {"STAGER_CONFIG": str(slow), "TERM": "xterm"}
    with subprocess.Popen([STAGER, *under, *shell("head -c 9M /dev/zero >f")], stderr=terminal, env=variables) as job:
        shown = b""
        while b"draining outputs" not in shown:
            shown += os.read(screen, 9999)
        job.send_signal(signal.SIGINT)
        while b"delivers them" not in shown:
            shown += os.read(screen, 9999)
    os.close(screen)
    os.close(terminal)
    assert job.returncode == 1 and shown.rfind(b"?25h") > shown.rfind(b"?25l") and b"stager clean" not in shown
    stager("flush")
    assert (final / "f").stat().st_size == 9 * 2**20


def test_the_drain_outlasts_a_sigterm_to_the_whole_job(under, final, dest):
    script = "trap 'printf saved >checkpoint; exit 7' TERM; echo; while :; do sleep 0.05; done"
    with subprocess.Popen(
        [STAGER, *under, "sh", "-c", f'cd "$STAGER_OUTPUTS"; {script}'], stdout=subprocess.PIPE, start_new_session=True
    ) as job:
        job.stdout.readline()
        os.killpg(job.pid, signal.SIGTERM)
    assert (job.returncode, texts(final), os.listdir(dest)) == (7, {"checkpoint": "saved"}, [])


def test_a_drain_that_cannot_keep_up_says_so(final, dest, monkeypatch, capfd):
    monkeypatch.setattr(mirror, "_STALL_SECONDS", 0)
    session = outputs.Outputs(Request(scratch=scratch_at(str(dest))), str(final), "key")
    (model := Path(session.folder.tree.files, "model")).write_bytes(LARGE)
    snapshot = scan(session.folder.tree.files)[0]
    model.unlink()
    assert not mirror.Mirror(session.folder.tree, Carrier(Bandwidth(0)), late=False).publish(snapshot)
    assert "falls behind" in capfd.readouterr().err and session.end(lambda: None)


def test_one_of_several_nodes_drains_from_a_disk_that_cannot_exchange_names(final, dest, monkeypatch):
    monkeypatch.setattr(writers, "_exchange", lambda *_: False)
    session = outputs.Outputs(Request(scratch=scratch_at(str(dest))), str(final), "key", job="7")
    (kept := Path(session.folder.path, "files", f"kept-{os.readlink(f'{session.folder.path}/node')}-1")).write_text("x")
    Path(session.folder.tree.files, "shard").symlink_to(kept)
    assert session.end(lambda: None) and texts(final) == {"shard": "x"}


def test_a_flush_inside_fails_whatever_stopped_the_drain(final, dest, monkeypatch, wait_until):
    def fail(*_, **__):
        raise RuntimeError("can't start new thread")

    session = outputs.Outputs(Request(scratch=scratch_at(str(dest))), str(final), "key")
    with monkeypatch.context() as patch:
        patch.setattr(flushing, "drain_whole", fail)
        session.start({}, preload=False)
        wait_until(lambda: session._drain)
        with pytest.raises(StagerError, match="new thread"):
            flushing.flush_running(session.folder.path, Carrier(Bandwidth(0)))
    assert session.end(lambda: None)


def test_new_files_get_the_group_and_access_list_of_the_destination(stager, under, final):
    need(os.geteuid() == 0 and shutil.which("setfacl"), "root and setfacl")
    os.chown(final, -1, 4243)
    final.chmod(0o2770)
    subprocess.run(["setfacl", "-d", "-m", "g::rwx,o::-", final], check=True)
    stager(*under, *shell(f"for root in staged {final}/direct; do mkdir $root; echo >$root/f; done"))
    staged, direct = (
        [(path.stat().st_mode, path.stat().st_gid) for path in (root, root / "f")]
        for root in (final / "staged", final / "direct")
    )
    assert staged == direct


def test_copying_and_draining_draw_on_one_cap(tmp_path):
    Index.create(str(tmp_path), "open", [TierUsage(byte_limit=10**6)])
    one, other = (Bandwidth(10**9, Index(str(tmp_path))) for _ in range(2))
    before = time.monotonic_ns()
    one.take(10**8)
    other.take(10**8)
    assert Index(str(tmp_path)).head.bandwidth_spent_ns >= before + 10**8


def test_a_variable_that_the_callers_shell_has_expanded_is_pointed_out(stager, under):
    assert "an empty word" in stager(*under, "true", "--output_dir", "").stderr


def test_the_next_job_gets_the_same_path_and_one_beside_it_a_fresh_view(stager, under, final):
    with subprocess.Popen(
        [STAGER, *under, *shell("pwd; read go")], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as first:
        path = first.stdout.readline()
        (final / "later").write_text("seen")
        assert stager(*under, *shell("cat later")).stdout == "seen"
        first.communicate("\n")
    assert stager(*under, *shell("pwd")).stdout == path


def test_a_writer_that_outlives_the_command_loses_nothing(stager, under, final, tmp_path, wait_until):
    stager(*under, *shell("exec 3>brief; (sleep 0.5; printf late >&3) &"))
    assert texts(final) == {"brief": "late"}
    wait = f"until [ -e {tmp_path}/go ]; do sleep 0.05; done"
    done = stager(*under, *shell(f"exec 3>long; ({wait}; printf later >&3) >/dev/null 2>&1 &"))
    assert "outlives the command" in done.stderr
    (tmp_path / "go").touch()
    wait_until(lambda: "drained" in stager("flush").stderr)
    assert texts(final) == {"brief": "late", "long": "later"}


def test_a_job_on_another_node_is_told_of_what_a_dead_one_left(left_behind, under):
    need(os.geteuid() == 0, "root, for another host name")
    left_behind("echo saved >checkpoint")
    elsewhere = ["unshare", "--uts", "sh", "-c", 'hostname other; exec "$@"', "-", STAGER, *under[:3], "--", "true"]
    assert f"{os.uname().nodename} holds outputs" in subprocess.run(elsewhere, capture_output=True, text=True).stderr
