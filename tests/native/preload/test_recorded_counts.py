import os
import time

import pytest

from stager.recording.rows import CALL_KINDS
from tests.native.contract.staging import Stage

STDIO = """
import ctypes
libc = ctypes.CDLL(None)
libc.fopen.restype = ctypes.c_void_p
block = ctypes.create_string_buffer(5000)
"""


def counts(row, *names):
    return [row[name].tolist() for name in names]


def test_reads(recorder, dataset):
    (path,) = dataset(1, 10_000)
    before = time.time_ns()
    recorder.python(
        "fd = os.open(sys.argv[1], os.O_RDONLY)\n"
        "os.read(fd, 100); os.read(os.dup(fd), 101); os.pread(fd, 2000, 5000); os.lseek(fd, 1, 0)\n"
        "os.readv(fd, [bytearray(4), bytearray(5)]); os.pread(fd, 10, 10_000)",
        path,
    )
    (row,) = recorder.rows(path)
    assert counts(row, "size", "opens", "reads", "bytes_read", "empty_reads", "seeks") == [10_000, 1, 5, 2210, 1, 1]
    assert counts(row, "read_end", "read_sizes") == [7000, [3, 1, 1, 0, 0, 0, 0, 0, 0, 0]]
    assert counts(row, "consecutive_reads", "sequential_reads", "writes", "write_opens") == [2, 4, 0, 0]
    assert before < row["first_open_ns"] < row["first_read_ns"] < row["last_read_ns"] < time.time_ns()
    assert min(counts(row, "open_ns", "read_ns", "metadata_ns")) > 0


def test_writes_mappings_and_copies_in_the_kernel(recorder, dataset, tmp_path):
    (path,), out = dataset(1, 8192), tmp_path / "out"
    recorder.python(
        "import mmap; fd, out = os.open(sys.argv[1], os.O_RDONLY), os.open(sys.argv[2], os.O_RDWR | os.O_CREAT)\n"
        "os.write(out, b'abc'); os.sendfile(out, fd, 10, 20); os.copy_file_range(fd, out, 30); os.fsync(out)\n"
        "os.write(os.open(sys.argv[2], os.O_WRONLY | os.O_APPEND), b'end')\n"
        "mmap.mmap(fd, 0, prot=1); mmap.mmap(out, 0)",
        path,
        out,
    )
    (source,), (target,) = recorder.rows(path), recorder.rows(out)
    assert counts(source, "reads", "bytes_read", "mmaps", "mapped_bytes", "write_mmaps") == [2, 50, 1, 8192, 0]
    assert counts(target, "writes", "bytes_written", "write_end", "size") == [4, 56, 56, out.stat().st_size]
    assert counts(target, "write_opens", "write_mmaps", "syncs") == [2, 1, 1]


def test_stdio_including_single_characters(recorder, tmp_path):
    path = tmp_path / "text"
    recorder.python(
        STDIO + "out = ctypes.c_void_p(libc.fopen(os.fsencode(sys.argv[1]), b'w'))\n"
        "libc.fputs(b'one\\n', out); libc.fprintf(out, b'%d\\n', 22); libc.fwrite(block, 100, 50, out)\n"
        "libc.fputc(65, out); libc.fclose(out); file = ctypes.c_void_p(libc.fopen(os.fsencode(sys.argv[1]), b'r'))\n"
        "libc.fgets(block, 99, file); libc.fgetc(file); libc.fgetc(file); libc.fseek(file, ctypes.c_long(1000), 0)\n"
        "libc.fread(block, 1, 5000, file); libc.fclose(file)",
        path,
    )
    (row,) = recorder.rows(path)
    assert counts(row, "opens", "writes", "bytes_written", "reads", "bytes_read") == [2, 4, 5008, 3, 4 + 2 + 4008]


def test_names_are_absolute_and_spelt_as_the_job_does(recorder, tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "link").symlink_to("real")
    name = os.fsdecode(b"odd\n\xff")
    (tmp_path / "real" / name).write_text("x")
    recorder.run("cat", f".//link/{name}", f"link/../real/{name}", cwd=tmp_path)
    assert [recorder.rows(tmp_path / folder / name)["opens"].tolist() for folder in ("link", "real")] == [[1], [1]]


def test_kernel_file_systems_are_told_by_type(recorder, tmp_path):
    (tmp_path / "proc").symlink_to("/proc")
    (tmp_path / "sys").write_text("data")
    recorder.run("sh", "-c", "cat proc/uptime /sys/kernel/*_seqnum /dev/null sys | cat", cwd=tmp_path)
    assert not [path for path in recorder.read().paths if b"uptime" in path or path.startswith((b"/sys", b"/dev/null"))]
    assert recorder.rows(tmp_path / "sys")["bytes_read"] == 4


@pytest.mark.parametrize("enabled", ["0", "1"])
def test_single_calls(recorder, dataset, enabled):
    (path,) = dataset(1, 100)
    script = "fd = os.open(sys.argv[1], os.O_RDONLY); os.pread(fd, 7, 3); os.close(fd)"
    recorder.python(script, path, env={"STAGER_RECORD_CALLS": enabled})
    recording = recorder.read()
    calls = recording.calls[recording.files["path"][recording.calls["file"]] == recording.paths.index(bytes(path))]
    seen = [(CALL_KINDS[call["kind"]], call["offset"], call["length"]) for call in calls]
    assert seen == [("open", 0, 0), ("read", 3, 7), ("close", 0, 0)] * int(enabled)


def test_a_staged_run_records_sources_and_hits(recorder, dataset, tmp_path):
    data = dataset(3, 500)
    (tmp_path / "scratch").mkdir()
    script = f'export STAGER_RECORD={recorder.folder}; sh -c \'cat "$0" "$2"; cat < "$1"\' "$0" "$1" "$2" | cksum'
    Stage(tmp_path, tmp_path / "scratch").run(data[:2], ["sh", "-c", script, *data])
    totals = [[recorder.rows(path)[name].sum() for name in ("opens", "hits", "bytes_read")] for path in data]
    assert totals == [[1, 1, 500], [1, 1, 500], [1, 0, 500]]
    assert not [path for path in recorder.read().paths if path.startswith(bytes(tmp_path / "scratch"))]
