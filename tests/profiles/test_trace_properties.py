"""Generated traces in every format, against a plain replay of their calls."""

import gzip
import os
import random
import struct
import time

import numpy as np
import pytest

from benchmarks.workloads.traces import WRITERS, Call, grammar
from stager import load_profile
from stager.profiles.traces import collector, dftracer_events, recorder_files
from stager.profiles.traces.grammar import MAX_DEPTH, Grammar
from stager.profiles.traces.words import Words
from stager.util.errors import StagerError
from tests.profiles.traces import TRACES, profile_of, transfers

each_format = pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)


def random_calls(rng, rank, opens=30):
    calls = []
    for _ in range(opens):
        path = f"/absent/{rank}/{'long/' * rng.choice([0, 70])}f{rng.randrange(5)}"
        calls.append(Call("open", path, os.O_RDWR))
        for _ in range(rng.randrange(12)):
            function = rng.choice(["read", "read", "write", "pread", "pwrite", "lseek", "fsync"])
            count = rng.randrange(2) if function == "lseek" else rng.choice([0, 10, 4096])
            calls.append(Call(function, path, count, rng.choice([0, 10, 1 << 40]) * (function[0] in "pl")))
        calls.append(Call("close", path))
        if rng.random() < 0.2:
            calls.append(Call("rename", path, target=f"/absent/{rank}/f{rng.randrange(9)}x"))
    return calls


def replay(ranks):
    """What `transfers` must give, and the reads that go on from the one before."""
    found, consecutive = [], 0
    for rank, calls in enumerate(ranks):
        for place, call in enumerate(calls):
            if call.function == "open":
                position = read_to = 0
            elif call.function == "lseek":
                position = call.offset + position * call.count
            elif "read" in call.function or "write" in call.function:
                offset = call.offset if call.function[0] == "p" else position
                position += call.count * (call.function[0] != "p")
                if "read" in call.function:
                    consecutive, read_to = consecutive + (offset == read_to), offset + call.count
                renames = (each.target for each in calls[place:] if each.target and each.path == call.path)
                found.append((rank, call.function, next(renames, call.path), offset, call.count))
    return found, consecutive


@each_format
@pytest.mark.parametrize("seed", range(6))
def test_calls_come_back_whatever_the_size_of_chunks(write, seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    if seed % 2:
        for module in (collector, recorder_files):
            monkeypatch.setattr(module, "CHUNK_ROWS", 14)
        for module in (dftracer_events, recorder_files):
            monkeypatch.setattr(module, "BLOCK_BYTES", 2000)
        monkeypatch.setattr(dftracer_events, "_SCANNED_BYTES", 1000)
    write(tmp_path, ranks := [random_calls(rng, rank) for rank in range(3)])
    expected, consecutive = replay(ranks)
    assert transfers(tmp_path) == expected
    frames = load_profile(tmp_path)
    assert frames.totals["bytes_written"] == sum(each[4] for each in expected if "write" in each[1])
    assert frames.totals["consecutive_reads"] == consecutive and not frames.truncated


@each_format
@pytest.mark.parametrize("seed", range(6))
def test_a_cut_off_trace_gives_what_it_holds_and_says_so(write, seed, tmp_path):
    rng = random.Random(seed)
    write(tmp_path, [[call for call in random_calls(rng, 0, 60) if not call.target]])
    whole = transfers(tmp_path)
    files = sorted(path for path in tmp_path.iterdir() if path.suffix in (".cst", ".cfg", ".ts", ".itf", ".txt", ".gz"))
    data = (cut := files[seed % len(files)]).read_bytes()
    cut.write_bytes(data[: rng.randrange(len(data) // 2, len(data) * 3 // 4)].rstrip(b" )\n"))
    part, left = transfers(tmp_path), iter(whole)
    assert 0 < len(part) < len(whole)
    if cut.suffix != ".cst":  # without a signature, the calls after it may have other offsets
        assert part == whole[: len(part)]
    assert all(any(each[:3] == other[:3] for other in left) for each in part)
    profile = profile_of(tmp_path)
    assert profile.partial and cut.name in profile.warnings[0] and load_profile(tmp_path).truncated


@each_format
def test_a_renamed_folder_takes_its_files_along(write, tmp_path):
    calls = []
    for step in (1, 2):
        calls += [Call("open", "/absent/tmp/a", os.O_WRONLY), Call("write", "/absent/tmp/a", step)]
        calls += [Call("rename", "/absent/tmp", target="/absent/new"), Call("rename", "/absent/new", target=f"/{step}")]
    write(tmp_path, [calls])
    assert [each[2:] for each in transfers(tmp_path)] == [("/1/a", 0, 1), ("/2/a", 0, 2)]


@pytest.mark.parametrize("name", ["Recorder 2.5", "Recorder 2.2"])
def test_a_file_unchanged_since_the_run_gives_its_name_and_bounds_its_reads(name, tmp_path):
    (path := tmp_path / "my data/a b_c.bin").parent.mkdir()
    path.write_bytes(bytes(1000))
    for shift, sizes in ((5, [1000, 0]), (-5, [65536, 65536])):
        calls = [Call("open", str(path)), *[Call("read", str(path), 65536)] * 2]
        WRITERS[name](tmp_path / "trace", [calls], start=time.time() + shift)
        assert [(each[2], each[4]) for each in transfers(tmp_path / "trace")] == [(str(path), size) for size in sizes]


@each_format
def test_relative_names_start_where_the_trace_or_the_files_show(write, tmp_path):
    (tmp_path / "in.bin").touch()
    write(tmp_path / "a", [[Call("open", "in.bin"), Call("read", "in.bin", 5)]])
    assert transfers(tmp_path / "a")[0][2] == str(tmp_path / "in.bin")
    assert f"so {tmp_path} is assumed" in profile_of(tmp_path / "a").warnings[0]
    calls = [Call("open", "/job/out/a", 1), Call("write", "/job/out/a", 5), Call("rename", "out/a", target="/job/b")]
    write(tmp_path / "b", [calls])
    assert transfers(tmp_path / "b")[0][2] == "/job/b"


@pytest.mark.parametrize("seed", range(20))
def test_a_grammar_gives_what_expanding_it_would(seed):
    rng, rules = random.Random(seed), {}

    def expanded(symbol):
        return [symbol] if symbol >= 0 else [each for one, times in rules[symbol] for each in expanded(one) * times]

    for rule in range(-5, 0):
        rules[rule] = [(rng.choice([*rules, 0, 1, 2]), rng.randrange(4)) for _ in range(rng.randrange(1, 5))]
    expected = expanded(-1)
    read = Grammar(grammar(dict(rng.sample(list(rules.items()), len(rules)))), len(expected))
    assert read.calls == len(expected) and read.expand(np.arange(read.calls)).tolist() == expected


def test_a_grammar_of_endless_calls_ends_with_the_times(tmp_path):
    WRITERS["Recorder 2.5"](tmp_path, [[Call("pread", "/absent", 1)] * 7])
    rules = {-rule: [(-rule - 1 if rule < 50 else 0, 2**31 - 1)] * 2 for rule in range(1, 51)}
    (tmp_path / "0.cfg").write_bytes(grammar(rules))
    assert len(transfers(tmp_path)) == 7 and "0.ts is cut off" in profile_of(tmp_path).warnings[0]
    for rules in ({-1: [(-2, 1)], -2: [(-1, 1)]}, {-rule: [(-rule - 1, 1)] for rule in range(1, MAX_DEPTH + 3)}):
        (tmp_path / "0.cfg").write_bytes(grammar(rules))
        with pytest.raises(StagerError, match="refer to themselves, or nest more than 1,000 deep"):
            profile_of(tmp_path)


def test_counts_in_a_header_reserve_no_memory(tmp_path):
    WRITERS["Recorder 2.5"](tmp_path, [[Call("pread", "/absent", 1)]])
    (tmp_path / "0.cst").write_bytes(b"\xff" * 4 + (tmp_path / "0.cst").read_bytes()[4:])
    assert len(transfers(tmp_path)) == 1
    (tmp_path / "recorder.mt").write_bytes(struct.pack("<i", 2**31 - 1) + (tmp_path / "recorder.mt").read_bytes()[4:])
    with pytest.raises(StagerError, match="limit of 1,000,000 processes"):
        profile_of(tmp_path)


def test_a_gzip_bomb_is_refused(tmp_path):
    (tmp_path / "a.pfw.gz").write_bytes(gzip.compress(b" " * 2**20) * 100)
    with pytest.raises(StagerError, match="bytes unzipped"):
        profile_of(tmp_path)


@pytest.mark.parametrize("seed", range(10))
def test_words_are_read_as_python_reads_them(seed):
    rng = random.Random(seed)
    numbers = [
        f"{rng.uniform(-1, 9) * 10 ** rng.randrange(15):.{rng.choice([seed % 3 * 3] * 9 + [2])}f}" for _ in range(200)
    ]
    words = Words.split(" ".join([*numbers, "", "1x", "%p", "1.2.3"]).encode())
    assert words.floats()[:-4].tolist() == list(map(float, numbers)) and np.isnan(words.floats()[-4:]).all()
    assert words.map(len)[:-4].tolist() == list(map(len, numbers))


@pytest.mark.parametrize(
    ("name", "sample"), [("0.txt", "v2.5.0-small/_text/0.txt"), ("renamed.json", "dftracer-2.2.0.pfw.gz")]
)
def test_text_as_an_editor_saves_it_reads_the_same(name, sample, tmp_path):
    text = (TRACES / sample).read_bytes()
    if name.endswith("json"):
        text = b"[\n" + gzip.decompress(text).replace(b"\n", b",\n").replace(b'":', b'": ') + b"]"
    (tmp_path / name).write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b" \r\n\r\n"))
    assert transfers(tmp_path / name) == transfers(TRACES / sample) and not profile_of(tmp_path / name).partial


def test_a_programs_own_events_and_failed_calls_are_no_transfers(tmp_path):
    event = (
        '{"name":"read","cat":"%s","pid":1,"ts":9,"dur":1,"ph":"X","args":{"fname":"/caf\\u00e9","ret":%d,"a":[{}]}}\n'
    )
    (tmp_path / "a.pfw").write_text(event % ("reader", 5) + event % ("POSIX", -1) + event % ("POSIX", 7))
    assert transfers(tmp_path) == [(-1, "read", "/café", 0, 7)]


@pytest.mark.parametrize("tracer", ["Recorder 2.5", "Recorder text", "DFTracer"])  # 2.2's writer reuses descriptors
@pytest.mark.parametrize("chunk", [2, 1000])
def test_two_descriptors_on_a_file_give_no_wrong_offsets(tracer, chunk, tmp_path, monkeypatch):
    for module in (collector, recorder_files):
        monkeypatch.setattr(module, "CHUNK_ROWS", chunk)
    twice = [Call("open", "/absent/a")] * 2 + [Call("read", "/absent/a", 10)] * 9 + [Call("pread", "/absent/a", 1, 7)]
    retried = [Call("open", "/absent/b")] * 2 + [Call("read", "/absent/b", 10)] * 2 + [Call("close", "/absent/b")]
    WRITERS[tracer](tmp_path, [twice + [Call("close", "/absent/a")] * 2 + retried])
    assert [each[3] for each in transfers(tmp_path)] == [-1] * 9 + [7, 0, 10]
    assert not profile_of(tmp_path).files.scattered_reads.any()


@each_format
def test_a_file_that_is_not_here_is_as_large_as_it_was_read(write, tmp_path):
    write(tmp_path, [[Call("open", "/absent/a"), Call("pread", "/absent/a", 100, 3 << 20)]])
    files = profile_of(tmp_path).files
    assert files.size.tolist() == [(3 << 20) + 100] and not files.measured.any()


@pytest.mark.parametrize("tracer", ["Recorder 2.5", "DFTracer"])
def test_a_trace_among_many_other_files_is_never_data(tracer, tmp_path):
    WRITERS[tracer](folder := tmp_path / "run", [[Call("open", "/absent/a"), Call("read", "/absent/a", 100)]])
    others = [folder / f"slurm-{number}.out" for number in range(100)]
    for path in others:
        path.touch()
    profile, above = profile_of(folder), profile_of(tmp_path)
    assert profile.files.path.tolist() == [b"/absent/a"] and "100 other files were left out" in profile.warnings[0]
    assert load_profile(folder).totals["bytes_read"] == 100
    assert set(above.files.path) == set(map(os.fsencode, others)) and "data folder" in above.warnings[0]
