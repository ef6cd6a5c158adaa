"""Each parser with its seed. Whatever the bytes, it must give a sound result or its own kind of refusal."""

import contextlib
import gzip
import io
import os
import shutil
import zlib
from collections.abc import Callable
from typing import NamedTuple
from unittest import mock

from stager.client.regions.events import recording_of
from stager.job.summary import Summary
from stager.planning.model_file import load_model
from stager.planning.policy import load_policy
from stager.profiles import read_profile
from stager.profiles.lists import read_file_list
from stager.profiles.stored import DamagedTable, read_table
from stager.recording import read_recording
from stager.report.frames import load_profile
from stager.settings.config import load_config
from stager.settings.remap import Remap
from stager.settings.request import parse_wait
from stager.slurm import facts
from stager.slurm.command_lines import script_contains
from stager.sources.packs import tars
from stager.sources.packs.index import PackIndex
from stager.store.manifest import read_manifest, write_manifest
from stager.store.pack_names import Tar
from stager.util import audience, mounts
from stager.util.errors import StagerError, printable
from stager.util.units import parse_size
from tests.fuzz import seeds


def _file(data, folder, name="in"):
    (folder / name).write_bytes(data)
    return str(folder / name)


def manifest(data, folder):
    entries = list(read_manifest(_file(data, folder)))
    write_manifest(folder / "out", entries)
    assert list(read_manifest(folder / "out")) == entries


def file_list(data, folder):
    assert all(path.startswith(b"/") or b"://" in path for path in read_file_list(_file(data, folder), Remap([])))


def _check_recording(read):
    assert (read.files["path"] < len(read.paths)).all() and (read.calls["file"] < len(read.files)).all()


def recording(data, folder, name="in.rec"):
    path = _file(data, folder, name)
    _check_recording(read_recording(path))
    if name != "in.rec" or b"STGREC" in data[:4000]:  # or else it would be taken for a list
        _profiles(path)


def _profiles(path):
    files = read_profile([path]).files
    assert len(set(files.path)) == len(files)
    run = load_profile(path)
    assert run.totals["files"] == len(run.files) and len(run.timeline) < 1000


def saved_recording(data, folder):
    recording(seeds.zipped(data), folder, "in.rec.npz")


def darshan_log(data, folder):
    _profiles(_file(data, folder, "in.darshan"))


def _check_trace(path):
    profile = read_profile([str(path)])
    for trace in profile.traces:
        for calls in trace.calls():
            assert ((calls.file >= 0) & (calls.file < len(trace.paths)) & (calls.process < len(trace.processes))).all()
            assert ((calls.start >= 0) & (calls.end >= calls.start) & (calls.offset >= -1) & (calls.bytes >= -1)).all()
    assert len(set(profile.files.path)) == len(profile.files) and (profile.files.bytes_read >= 0).all()
    if profile.totals.reads % 4 == 0:  # the frames take longer than all else
        run = load_profile(path)
        assert run.totals["files"] == len(run.files) and len(run.timeline) < 1000


def recorder_folder(data, folder):
    shutil.rmtree(trace := folder / "trace", ignore_errors=True)
    trace.mkdir()
    for name, content in zip(seeds.RECORDER_FILES, data.split(b"\n--"), strict=False):
        (trace / name).write_bytes(content)
    (trace / "recorder.mt").touch()
    _check_trace(trace)


def recorder_text(data, folder):
    _check_trace(_file(b"0.1 0.2 close 0 0 ( /a )\n" + data, folder, "0.txt"))


def dftracer_trace(data, folder):
    _check_trace(_file(data, folder, "in.pfw"))


def pack_index(data, folder):
    title, _, body = data.partition(b"\n")
    index = PackIndex.load(_file(title + b"\n" + zlib.compress(body, 0), folder))
    assert all(len(index.extents_of(member)) <= member.extent_count for member in index)


def tar(data, folder):
    archive = Tar(_file(seeds.with_tar_checksums(data), folder), "/data")
    tars._save(tars._Listing(archive), archive, str(folder / "tars/list"))
    entries, index = list(read_manifest(folder / "tars/list/manifest")), PackIndex.load(f"{folder}/tars/list/index")
    assert len(entries) == len(index) and all(entry.path.startswith(b"/data/") for entry in entries)
    assert all(member.offset <= len(data) for member in index)


def history_table(data, _):
    files = read_table(io.BytesIO(seeds.zipped(data))).files
    assert len(files.inputs) == len(files)


def dftracer_events(data, _):
    _check_recording(recording_of(data.splitlines(), 0, 10**18))


def summary(data, folder):
    assert all(isinstance(line, str) for line in Summary.load(_file(data, folder)).lines())


def size(data, _):
    number = parse_size(os.fsdecode(data))
    assert 0 <= number < 2**63 and parse_size(str(number)) == number


def wait(data, _):
    assert 0 <= parse_wait(os.fsdecode(data)).share <= 1


def scontrol(data, _):
    assert facts.parse_scontrol(7, os.fsdecode(data)).nodes > 0


def script(data, _):
    command, _, text = os.fsdecode(data).partition("\0")
    assert not script_contains(text, command) or text.strip()


def mount_table(data, _):
    with mock.patch.object(mounts, "open", lambda *_: io.BytesIO(data), create=True):
        assert len(mounts.mounts_by_name(["/proc/my data/a"])) == 1
        assert mounts.on_kernel_file_systems([b"/proc/a"]) in ([], [0])


def acl(name):
    def parse(data, _):
        shut = [audience._keeps_someone_out({name: data}, access) for access in (os.R_OK, os.R_OK | os.X_OK)]
        assert shut[0] <= shut[1]

    return parse


def url(data, _):
    assert printable(data).isprintable()


class Parser(NamedTuple):
    parse: Callable
    seed: Callable[[], bytes]
    refusal: type[Exception] | tuple[()] = StagerError

    def attempt(self, data, folder):
        with contextlib.suppress(self.refusal):
            self.parse(data, folder)


def _document(load, fixture):
    return Parser(lambda data, folder: load(_file(data, folder)), seeds.fixture(fixture))


TARGETS = {
    "lists": {
        "manifest": Parser(manifest, seeds.fixture("version-1.manifest")),
        "list": Parser(file_list, lambda: seeds.LIST),
        "table": Parser(file_list, lambda: seeds.TABLE),
    },
    "recordings": {
        "recording": Parser(recording, seeds.fixture("recording-1.rec")),
        "saved-recording": Parser(saved_recording, lambda: seeds.arrays("recording-1.rec.npz")),
    },
    "archives": {"pack-index": Parser(pack_index, seeds.pack_index), "tar": Parser(tar, seeds.tar)},
    "darshan": {"darshan": Parser(darshan_log, seeds.darshan_log)},
    "recorder": {
        "recorder-2.5": Parser(recorder_folder, seeds.recorder_folder("v2.5.0-shared")),
        "recorder-2.3": Parser(recorder_folder, seeds.recorder_folder("v2.3.3-shared")),
        "recorder-2.2": Parser(recorder_folder, seeds.recorder_folder("v2.2.1-layers")),
        "recorder-text": Parser(recorder_text, seeds.trace_file("v2.5.0-small/_text/0.txt")),
    },
    "dftracer": {
        "pfw": Parser(dftracer_trace, lambda: gzip.decompress(seeds.trace_file("dftracer-2.2.0.pfw.gz")())),
        "pfw.gz": Parser(dftracer_trace, seeds.trace_file("dftracer-2.2.0.pfw.gz")),
    },
    "tables": {
        "history": Parser(history_table, lambda: seeds.arrays("version-1.history/*/*.npz"), DamagedTable),
        "dftracer": Parser(dftracer_events, seeds.dftracer_events),
    },
    "documents": {
        "model": _document(load_model, "version-1.model.json"),
        "config": _document(load_config, "version-1.config.yaml"),
        "policy": _document(load_policy, "version-1.policy.yaml"),
        "summary": Parser(summary, seeds.fixture("version-1.summary.json")),
    },
    "words": {
        "size": Parser(size, lambda: b"1_000.5 MiB", ValueError),
        "wait": Parser(wait, lambda: b"12.5 %", ValueError),
        "scontrol": Parser(scontrol, lambda: seeds.SCONTROL),
        "script": Parser(script, lambda: seeds.SCRIPT, ()),
        "mounts": Parser(mount_table, lambda: seeds.MOUNTS, ()),
        "posix-acl": Parser(acl(audience._POSIX_ACL), lambda: seeds.POSIX_ACL, ()),
        "nfs4-acl": Parser(acl(audience._NFS4_ACL), lambda: seeds.NFS4_ACL, ()),
        "url": Parser(url, lambda: b"s3://me:secret@bucket/key https://host/a?token=1", ()),
    },
}
PARSERS = {name: parser for parsers in TARGETS.values() for name, parser in parsers.items()}
