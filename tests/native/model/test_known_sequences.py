"""Sequences in which one process holds a copy while another changes its source."""

import os
import time

import pytest

from tests.native.model.worlds import SERVED

NEW = b"new" * 100
COPIER_LOOKS_AGAIN = ("step",)
SEQUENCES = {
    "inode-number-reused": ("b", ("recreate", "b", NEW)),
    "written-under-an-unplanned-name": ("a", ("unlink", "a"), ("save", "hard", "wb", NEW)),
    "planned-link-removed": ("soft", ("unlink", "soft"), ("save", "target", "wb", NEW)),
    "linked-folder-removed": ("detour/c", ("unlink", "detour"), ("save", "aside/c", "wb", NEW)),
    "one-of-two-planned-names-removed": ("way/c", ("unlink", "way"), ("save", "sub/c", "wb", NEW)),
    "rewritten-and-removed": ("b", ("save", "b", "wb", NEW), ("unlink", "b")),
    "copier-sees-the-rewrite-first": ("b", ("save", "b", "wb", NEW), COPIER_LOOKS_AGAIN),
    "folder-replaced-and-copied-again": (
        "sub/c",
        ("rename", "sub", "moved"),
        ("rename", "other", "sub"),
        COPIER_LOOKS_AGAIN,
        ("save", "sub/c", "wb", NEW),
    ),
}


def answers(process, *call):
    plain, staged = (actor(*call) for actor in process)
    assert staged == plain


def reader_and_writer(worlds, name):
    _, writer = worlds.enter()
    worlds.let_copier_work(20)
    assert worlds.index.state(worlds.numbers[name]) in SERVED
    reader = [actor.fork() for actor in writer]
    answers(reader, "open", 0, name, os.O_RDONLY)
    return reader, writer


@pytest.mark.parametrize("sequence", SEQUENCES.values(), ids=SEQUENCES)
@pytest.mark.parametrize("look", ["pread", "peek"])
def test_reader_stays_with_its_file(worlds, sequence, look):
    name, *calls = sequence
    reader, writer = reader_and_writer(worlds, name)
    if look == "peek":
        answers(reader, "map", 0)
    time.sleep(0.1)  # or the reader's reply may still be under way, and count as its next call
    for call in calls:
        if call is COPIER_LOOKS_AGAIN:
            worlds.index.begin_step()
            answers(writer, "announce", [name])
            time.sleep(0.3)
        else:
            answers(writer, *call)
    answers(reader, look, 0)


def test_offset_is_shared_after_fork_and_rewrite(worlds):
    reader, writer = reader_and_writer(worlds, "b")
    child = [actor.fork() for actor in reader]
    answers(writer, "save", "b", "ab", NEW)
    answers(reader, "read", 0, 10)
    answers(child, "read", 0, 10)
