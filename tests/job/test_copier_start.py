"""The copier's start lasts until asyncio has loaded, which takes seconds if Python lies on shared storage."""

import threading

import pytest

from stager.job import agent
from stager.job.session import Job
from stager.settings.request import Request, scratch_at
from stager.transfer.copier import Copier


def test_open_copies_are_followed_meanwhile(dest, monkeypatch, tmp_path):
    followed = threading.Event()

    def start(copier):
        raise InterruptedError(followed.wait(5))

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(agent, "follow_open_copies", lambda index: followed.set())
    monkeypatch.setattr(Copier, "start", start)
    job = Job.attach(Request(scratch=scratch_at(str(dest)), work_folder=str(tmp_path)), "key")
    with pytest.raises(InterruptedError, match="True"):
        agent._copy(job, None, None, None)
