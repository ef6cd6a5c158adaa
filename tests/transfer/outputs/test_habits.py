"""What jobs do in their output folder besides saving checkpoints."""

import os
import shlex
import sys

import pytest

from tests.support.commands import UNPRIVILEGED, run
from tests.support.jobs import STAGER
from tests.support.needs import need
from tests.transfer.outputs.conftest import shell, texts, tree

RESTLESS = """
import os, subprocess, sys, threading, time
os.chdir(os.environ["STAGER_OUTPUTS"])
os.mkdir("run")
done = threading.Event()
def each_step():
    while not done.wait(0.003):
        for name, mode in (("run/status.json", "w"), ("run/metrics.jsonl", "a")):
            with open(name, mode) as file:
                file.write("step\\n")
(thread := threading.Thread(target=each_step)).start()
time.sleep(0.1)
with open("run/new", "wb") as file:
    file.write(bytes(10**6))
os.unlink("old")
status = subprocess.call([sys.argv[1], "flush"])
print(status, *(os.path.exists(f"{sys.argv[2]}/{name}") for name in ("run/new", "old", "run/metrics.jsonl")))
done.set()
"""


def python(script):
    return [sys.executable, "-c", f"import os; os.chdir(os.environ['STAGER_OUTPUTS'])\n{script}"]


def test_files_that_change_at_every_step_hold_nothing_back(stager, under, final):
    (final / "old").write_text("checkpoint")
    assert stager(*under, sys.executable, "-c", RESTLESS, STAGER, final).stdout == "0 True False True\n"
    assert (final / "run/status.json").read_text() == "step\n"


def test_nor_do_they_on_two_nodes(nodes, final, tmp_path):
    (final / "old").write_text("checkpoint")
    (script := tmp_path / "job.py").write_text(RESTLESS)
    printed, _ = nodes.complete(f"{sys.executable} {script} {STAGER} {final}; tell done", "await done")
    assert (printed, (final / "run/status.json").read_text()) == ("0 True False True\n", "step\n")


def test_an_open_log_that_is_written_anew_is_not_joined_to_its_old_beginning(stager, under, final):
    script = f"exec 3>a.csv; echo old >&3; {STAGER} flush; exec 3>a.csv; echo new,longer >&3; {STAGER} flush"
    assert stager(*under, *shell(f"{script}; cat {final}/a.csv")).stdout == "new,longer\n"


def test_what_is_written_beside_the_folder_is_kept(stager, under, final, dest):
    done = stager(*under, *shell('printf a >"$STAGER_OUTPUTS.tar"; mkdir ../plots; printf b >../plots/loss'))
    held = {path.name.partition(".recovered")[0]: path for path in final.iterdir()}
    assert (held["files.tar"].read_text(), texts(held["plots"])) == ("a", {"loss": "b"})
    assert done.stderr.count("beside $STAGER_OUTPUTS") == 2 and not os.listdir(dest)


@pytest.mark.parametrize(("then", "left"), [('mkdir "$STAGER_OUTPUTS"', []), (":", ["old"])])
def test_the_folder_itself_can_be_removed(stager, under, final, dest, then, left):
    (final / "old").write_text("x")
    stager(*under, "sh", "-ec", f'rm -r "$STAGER_OUTPUTS"; {then}')
    assert (os.listdir(final), os.listdir(dest)) == (left, [])


def test_a_sparse_file_stays_sparse(stager, under, final, tmp_path):
    script = "truncate -s 300M f; printf x | dd of=f bs=1 seek=5000000 conv=notrunc; cksum <f"
    assert stager(*under, *shell(script)).stdout == run("sh", "-c", f"cksum <{final}/f").stdout
    assert (final / "f").stat().st_blocks * 512 < 10**7


def test_a_change_through_a_mapping_arrives_from_a_disk_that_does_not_stamp_it(stager, small_disk, final):
    (final / "counts").write_bytes(b"1")
    script = "import mmap; file = open('counts', 'r+b')\n"
    script += "counts = mmap.mmap(file.fileno(), 0); counts[0] += 1"
    stager("run", "--outputs", final, "--dest", small_disk("size=9m"), "--", *python(script))
    assert texts(final) == {"counts": "2"}


def test_modes_that_shut_the_owner_out_do_not_stop_the_drain(under, final, tmp_path, dest):
    jobs = [
        "mkdir -p kept/in gone; echo >kept/in/a; echo >gone/b; chmod -R a-w kept gone",
        "chmod -R u+w kept gone; rm -r gone; echo >kept/in/c; chmod -R a-w kept",
        "mkdir shut; echo >shut/d; echo >e; chmod 0 shut/d shut; chmod 200 e",
    ]
    (plain := tmp_path / "plain").mkdir()
    for job in jobs:
        run(*UNPRIVILEGED, STAGER, *under, *shell(job))
        run(*UNPRIVILEGED, *shell(job), env={"STAGER_OUTPUTS": plain})
    assert os.listdir(dest) == []
    need(os.geteuid() == 0, "root, to compare files that their owner cannot read")
    assert tree(final) == tree(plain)


def test_odd_names_arrive_even_when_they_must_be_set_aside(stager, under, final):
    names = ["line\nbreak", "-rf", " ", "é" * 127, os.fsdecode(b"\xff\xfe"), "files.0", "a.interrupted"]
    script = f"for name in {names!a}: open(name, 'w').close()\nfile = open('x' * 255, 'w'); os.kill(os.getpid(), 9)"
    stager(*under, *python(script), check=False)
    (cut,) = set(os.listdir(final)) - set(names)
    assert len(os.listdir(final)) == len(names) + 1 and cut.endswith("x.interrupted")


def test_an_append_to_a_stub_is_kept_when_another_has_replaced_the_file(stager, under, final):
    (final / "rows").write_text(old := "old\n" * 10**5)
    os.utime(final / "rows", (1000, 1000))
    stager(*under, *shell(f"rm {final}/rows; printf theirs >{final}/rows; printf mine >>rows"))
    assert sorted(text.replace(old, "") for text in texts(final).values()) == ["mine", "theirs"]


def test_a_file_that_another_put_there_with_an_old_date_is_not_deleted(stager, under, final):
    (final / "best").write_text("mine")
    stager(*under, *shell(f"printf theirs >{final}/best; touch -d @1000 {final}/best; rm best"))
    assert texts(final) == {"best": "theirs"}


@pytest.mark.parametrize(("size", "count"), [(10**6, 12), (10**5, 120)])
def test_a_job_writes_more_than_the_disk_holds(stager, small_disk, tmp_path, size, count):
    final = tmp_path / ("a link to here needs a block of its own " * 3)
    script = f"for n in range({count}): open(str(n), 'wb').write(bytes([n]) * {size})"
    stager("run", "--outputs", final, "--dest", small_disk("size=5m"), "--", *python(script))
    assert {path.name: path.read_bytes() for path in final.iterdir()} == {
        str(n): bytes([n]) * size for n in range(count)
    }


@pytest.mark.parametrize(
    "writer", ["head -c 1000000 /dev/zero", "awk 'BEGIN { while (n++ < 50000) printf \"%20d\", n }'"]
)
def test_so_does_one_that_writes_through_stdio(stager, small_disk, final, writer):
    script = f"for n in $(seq 12); do {writer} >$n; done"
    stager("run", "--outputs", final, "--dest", small_disk("size=5m"), "--", *shell(script))
    assert [path.stat().st_size for path in final.iterdir()] == [10**6] * 12


def test_a_database_is_carried_from_job_to_job(stager, under, final):
    script = "import sqlite3; db = sqlite3.connect('db'); db.execute('pragma journal_mode=wal')\n"
    script += "db.execute('create table if not exists t (x)'); db.execute('insert into t values (zeroblob(200000))')\n"
    script += "db.commit(); print(*db.execute('select count(*) from t').fetchone()); db.close()"
    assert [stager(*under, *python(script)).stdout for _ in range(4)] == ["1\n", "2\n", "3\n", "4\n"]
    assert os.listdir(final) == ["db"]


FORKING = """
import subprocess, sys
from multiprocessing import get_context
with open("new", "wb") as file:
    get_context("fork").Process(target=(ended := get_context("fork").Event()).wait).start()
    file.write(bytes(10**6))
os.unlink("old")
subprocess.check_call([sys.argv[1], "flush"])
print(*(name for name in os.listdir(sys.argv[2]) if name[0] != "."))
ended.set()
"""


def test_a_worker_that_is_forked_during_a_save_does_not_keep_the_file_open(stager, under, final):
    (final / "old").write_text("checkpoint")
    assert stager(*under, *python(FORKING), STAGER, final).stdout == "new\n"


def test_nor_does_it_on_two_nodes(nodes, final):
    (final / "old").write_text("checkpoint")
    script = shlex.join([*python(FORKING), str(STAGER), str(final)])
    assert nodes.complete(f"{script}; tell done", "await done")[0] == "new\n"


def test_a_file_that_is_left_to_a_forked_child_to_write_stays_open(stager, under, final):
    script = f"""exec 3>model; echo a >&3; mkfifo go back
        (read x <go; echo b >&3; echo >back; read x <go; echo c >&3) &
        exec 3>&-; echo >go; read x <back; {STAGER} flush; ls {final}; echo >go; wait"""
    assert (stager(*under, *shell(script)).stdout, texts(final)) == ("", {"model": "a\nb\nc\n"})


LATE_WRITER = """
import subprocess, sys
from multiprocessing import get_context
def flush():
    subprocess.check_call([sys.argv[1], "flush"])
    print([open(f"{sys.argv[2]}/{name}").read() for name in os.listdir(sys.argv[2]) if name[0] != "."])
drained = get_context("fork").Event()
with open("model", "wb", 0) as file:
    file.write(b"head")
    (child := get_context("fork").Process(target=lambda: drained.wait(60) and file.write(b" tail"))).start()
flush()
if sys.argv[3] == "removed":
    os.unlink("model")
    flush()
drained.set()
child.join()
flush()
"""


@pytest.mark.parametrize(("then", "later"), [("kept", "['head tail']"), ("removed", "[]\n[]")])
def test_a_forked_childs_first_write_counts_though_the_file_was_drained(nodes, final, then, later):
    script = shlex.join([*python(LATE_WRITER), str(STAGER), str(final), then])
    printed, errors = nodes.complete(f"{script}; tell done", "await done")
    assert printed == f"['head']\n{later}\n" and "warning" not in errors


def test_the_real_path_of_a_stub_is_its_own(stager, under, final):
    (final / "d").mkdir()
    (final / "d/model").write_bytes(bytes(10**6))
    (final / "latest").symlink_to("d/model")
    script = "import ctypes; (realpath := ctypes.CDLL(None).realpath).restype = ctypes.c_char_p\n"
    script += "open('draft', 'w').write('new'); os.rename('draft', realpath(b'latest', None))"
    stager(*under, *python(script))
    assert (texts(final / "d"), sorted(os.listdir(final))) == ({"model": "new"}, ["d", "latest"])
