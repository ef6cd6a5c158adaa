from pathlib import Path

from stager.history import histories
from stager.history.recalling import recall
from stager.settings.request import Request


def test_version_1_still_opens():
    (history,) = histories(str(Path(__file__).with_name("version-1.history")))
    assert (history.name, history.work_folder) == ("train", "/project")
    newest, oldest = runs = history.all_runs()
    assert (newest.array_task, oldest.array_task, newest.brief) == (None, 4, False)
    profile = recall(runs, Request(name="train"), print)
    assert profile.files.path.tolist() == [b"/data/b.jpg", b"/data/caf\xe9.jpg", b"/data/a.jpg"]
    assert profile.files.size.tolist() == [200, 5 * 10**9, 100]
    assert profile.pace.readers == 4
