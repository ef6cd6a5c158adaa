"""`with stager.profile(folder):`, by each way in which a program can be started."""

import importlib.util
import os
import sys
import textwrap

import pytest

from stager import load_profile
from stager.recording import read_recording
from tests.support import CHECKOUT
from tests.support.commands import run
from tests.support.needs import need

PRELUDE = """
import multiprocessing, os, sys, time, stager
paths = sys.argv[1:]
def read(*numbers):
    for number in numbers:
        with open(paths[number], "rb") as file:
            file.read()
"""
PRELOADED = ["record", "staged", "named"]


@pytest.fixture
def data(dataset):
    return dataset(8)


@pytest.fixture(params=["plain", *PRELOADED])
def program(request, data, tmp_path, scratch):
    """Runs a script, and gives a function from a recording's name to {file's number: (opens, bytes read)}."""
    if request.param == "plain":
        need(importlib.util.find_spec("dftracer"), "DFTracer")
    stager = [sys.executable, "-m", "stager"]
    under = {
        "plain": [],
        "record": [*stager, "record", "-o", "whole", "--"],
        "staged": [*stager, "run", "--profile", data.root, "--wait=all", "--dest", scratch, "--"],
        "named": [*stager, "run", "--name=x", "--dest", scratch, "--"],
    }[request.param]

    def counts(name):
        recording, found = read_recording(tmp_path / name), {}
        numbers = {bytes(path): number for number, path in enumerate(data)}
        for row in recording.files:
            if (number := numbers.get(recording.paths[row["path"]])) is not None:
                opens, size = found.get(number, (0, 0))
                found[number] = (opens + row["opens"], size + row["bytes_read"])
        return found

    def start(script):
        script = PRELUDE + textwrap.dedent(script)
        result = run(*under, sys.executable, "-c", script, *data, cwd=tmp_path, env={"TMPDIR": scratch})
        assert "warning:" not in result.stderr
        assert list(scratch.iterdir()) == []
        return counts

    return start


ONCE = (1, 4096)


def test_each_stretch_holds_only_its_own_reads_as_soon_as_it_ends(program, data, tmp_path):
    counts = program("""
        read(0)
        with stager.profile("first") as file:
            read(1, 2)
        assert file.exists()
        read(3, 2)
        with stager.profile("second"):
            read(2, 4, 4)
        read(5)
    """)
    assert counts("first") == {1: ONCE, 2: ONCE}
    assert counts("second") == {2: ONCE, 4: (2, 8192)}
    second = read_recording(tmp_path / "second")
    assert sorted(second.paths) == sorted([bytes(data[2]), bytes(data[4])])
    assert (second.files["size"].tolist(), second.complete) == ([4096] * 2, True)


def test_workers_that_already_run_are_recorded(program):
    counts = program("""
        with stager.profile("start"):  # DFTracer follows only those that are forked after it has attached
            pass
        with multiprocessing.get_context("fork").Pool(2) as pool:
            pool.map(read, [0, 1])
            with stager.profile("steps"):
                pool.map(read, [1, 2, 3])
            pool.map(read, [4])
    """)
    assert counts("steps") == {1: ONCE, 2: ONCE, 3: ONCE}


def test_stretches_nest_share_a_folder_and_survive_an_exception(program):
    counts = program("""
        try:
            with stager.profile("outer"):
                for number in (0, 1):
                    with stager.profile("inner"):
                        read(number)
                read(2)
                raise KeyError
        except KeyError:
            pass
        else:
            sys.exit("the exception was swallowed")
    """)
    assert (counts("inner"), counts("outer")) == ({0: ONCE, 1: ONCE}, {0: ONCE, 1: ONCE, 2: ONCE})


def test_ranks_on_one_node_do_not_count_each_other(program):
    counts = program("""
        context = multiprocessing.get_context("fork")
        barrier = context.Barrier(2)
        def rank(number):
            with stager.profile(f"rank{number}"):
                barrier.wait()
                read(number)
                barrier.wait()
        with stager.profile("start"):
            pass
        ranks = [context.Process(target=rank, args=(number,)) for number in (0, 1)]
        [each.start() for each in ranks]
        [each.join() for each in ranks]
    """)
    assert (counts("rank0"), counts("rank1")) == ({0: ONCE}, {1: ONCE})


def test_a_file_that_stays_open_between_stretches(program, data, tmp_path):
    counts = program("""
        with stager.profile("first"):
            file = open(paths[0], "rb", buffering=0)
            file.read(10)
        file.read(100)
        with stager.profile("second"):
            file.read(1000)
    """)
    assert (counts("first"), counts("second")) == ({0: (1, 10)}, {0: (0, 1000)})
    assert read_recording(tmp_path / "second").files["read_end"].tolist() == [1110]


@pytest.mark.parametrize("program", PRELOADED, indirect=True)
def test_the_recorder_sees_workers_and_files_from_before_the_first_stretch(program):
    counts = program("""
        file = open(paths[0], "rb", buffering=0)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(read, [1])
            with stager.profile("steps"):
                file.read(7)
                pool.map(read, [2])
                os.system(f"cksum {paths[3]}")
    """)
    assert counts("steps") == {0: (0, 7), 2: ONCE, 3: ONCE}


@pytest.mark.parametrize("program", ["plain"], indirect=True)
def test_the_trace_between_stretches_is_thrown_away(program):
    counts = program("""
        import glob
        def room():
            return sum(os.stat(path).st_blocks * 512 for path in glob.glob(os.environ["TMPDIR"] + "/*/*"))
        with stager.profile("first"):
            os.chdir(os.path.dirname(paths[0]))
            paths[0] = os.path.basename(paths[0])
            read(*[0] * 2000)
            assert room() > 10**6
        deadline = time.time() + 20
        while room() > 10**5:
            assert time.time() < deadline
            time.sleep(0.1)
        with stager.profile(os.environ["TMPDIR"] + "/../second"):
            read(0)
    """)
    assert (counts("first"), counts("second")) == ({0: (2000, 2000 * 4096)}, {0: ONCE})


def test_without_any_recorder_the_block_runs_with_a_warning(tmp_path):
    script = "import sys, stager; sys.modules['dftracer'] = None\nwith stager.profile('out'): print('ran')"
    result = run(sys.executable, "-c", script, cwd=tmp_path)
    assert result.stdout == "ran\n"
    assert "slurm-stager[dftracer]" in result.stderr


def test_the_example_profiles_its_steps(stager, dataset, tmp_path):
    data = dataset(80)
    example = [sys.executable, CHECKOUT / "examples/profile_steps.py", data.root, "steps"]
    stager("record", "-o", "whole", "--", *example, cwd=tmp_path)
    read = [path for path in read_recording(tmp_path / "steps").paths if path.startswith(bytes(data.root))]
    assert sorted(read) == sorted(map(os.fsencode, data))[20:40]
    assert not load_profile(tmp_path / "whole").files["path"].str.endswith(".rec").any()
