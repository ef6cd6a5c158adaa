"""The plugin's agent may come after the first step has stopped waiting for it."""

import pytest

from stager.job.session import Job
from stager.settings.config import Tier
from stager.settings.request import Request
from stager.slurm import agent
from stager.slurm.job_record import JobRecord


@pytest.mark.parametrize("task", [{}, {"PATH": "/bin"}], ids=["the plugin's", "the step's"])
def test_only_the_steps_own_agent_serves_then(tmp_path, monkeypatch, task):
    """The other would wait for ever for the object-store variables, and with --stage-wait so would the job."""
    served = []
    monkeypatch.setattr("stager.job.agent.serve", lambda folder, *calls: served.append(folder))
    job = Job.attach(Request(scratch=(Tier(str(tmp_path)),)), "key", may_use_memory=False)
    agent.leave_to_steps(job)
    agent.run_agent(job, JobRecord({}, {}, task), "")
    job.locks.close()
    assert served == [job.folder] * bool(task)
