"""What a named job knows of its history, and says about it. A job without a name imports none of that."""

import os
from collections.abc import Callable
from typing import NamedTuple

from stager.job.environment import NOT_RECORDED
from stager.settings.request import Request
from stager.store.index import RECORDING, Index
from stager.util.errors import StagerError, describe
from stager.util.units import count


class JobMemory(NamedTuple):
    request: Request
    job_index: Index
    post: Callable[[str], object]

    @property
    def _recording(self) -> str:
        return f"{self.job_index.folder}/{RECORDING}"

    def is_empty(self) -> bool:
        """Whether this is the first run under its name."""
        if not self.request.name:
            return False
        from stager.history import History

        return not History.of(self.request).runs(self.request.array_task)

    def note_learning(self) -> None:
        name = self.request.name
        self.post(f"learning: '{name}' has no history in this folder, so this run is recorded for the next")

    def check_room(self) -> None:
        """For a job that learns when no one can hear it any more: says now what would fail then."""
        from stager.history import History

        try:
            History.of(self.request).check_room(sum(os.lstat(entry).st_size for entry in os.scandir(self._recording)))
        except (StagerError, OSError) as error:
            self._note_not_learnt(error)

    def add_this_run(self, succeeded: bool) -> None:
        try:
            if not os.listdir(self._recording):
                if succeeded:
                    self.post(f"warning: {NOT_RECORDED}")
                return
            from stager.history.learning import learn

            files, complete = learn(self._recording, self.request, self.job_index, succeeded)
            cut = "" if complete else ", until the recording ran out of room"
            self.post(f"recorded {count(files, 'file')} for the next run of '{self.request.name}'{cut}")
        except Exception as error:
            self._note_not_learnt(error)

    def _note_not_learnt(self, error: Exception) -> None:
        if not self.job_index.agent.gave_up:  # or else the job has had its one warning
            self.post(f"warning: this run is not in the history: {describe(error)}")
