"""How many files to copy at once. No fixed number serves: a parallel file system wants 64, and one disk 2."""

CONCURRENCIES = (2, 8, 32, 64, 128)

_SHORTEST_ROUND = 0.15
_FIRST_REST = 1.0
_LONGEST_REST = 60.0
_WORTHWHILE_GAIN = 1.15
_ONE_DISK = 500  # requests a second, more than a single head can serve


class Tuner:
    """Tries a neighbouring concurrency, goes on that way while it pays, rests, and then tries the other way.

    Work is counted in requests, the job's own included: on a busy disk, the copier gains only what the job loses.
    """

    def __init__(self) -> None:
        self._level = self._trusted = CONCURRENCIES.index(64)
        self._direction = 0
        self._baseline: float | None = None  # the trusted level's rate, while another is on trial
        self._rest = _FIRST_REST
        self._resting_until = 0.0
        self._draining_until = 0.0
        self._round: tuple[float, float] | None = None

    @property
    def concurrency(self) -> int:
        return CONCURRENCIES[self._level]

    @property
    def source_is_serial(self) -> bool:
        return self._trusted == 0

    def observe(self, now: float, work: float, source_bound: bool) -> None:
        """A rate tells of the source only if `source_bound`: the threads had files to copy and cores to run on."""
        if not source_bound:
            self._round, self._baseline, self._level = None, None, self._trusted
        elif now < self._resting_until or work < self._draining_until:
            self._round = None
        elif self._round is None:
            self._round = now, work
        else:
            seconds, done = now - self._round[0], work - self._round[1]
            if seconds >= _SHORTEST_ROUND and done >= max(self.concurrency, 16):
                before, self._round = self.concurrency, None
                self._judge(now, done / seconds)
                self._draining_until = work + abs(before - self.concurrency)

    def _judge(self, now: float, rate: float) -> None:
        self._direction = self._direction or (-1 if rate < _ONE_DISK else 1)
        if self._baseline is not None:
            wider, narrower = (rate, self._baseline)[:: self._direction]
            if (wider > narrower * _WORTHWHILE_GAIN) != (self._direction > 0):
                self._turn(now)
                return
            self._trusted, self._rest = self._level, _FIRST_REST
        if not 0 <= self._level + self._direction < len(CONCURRENCIES):
            self._turn(now)
            return
        # A round on a slow disk takes long, and each costs the job, so the levels between are passed over.
        far = self._direction < 0 and rate < _ONE_DISK and self._rest == _FIRST_REST
        self._baseline, self._level = rate, 0 if far else self._level + self._direction

    def _turn(self, now: float) -> None:
        self._level, self._direction, self._baseline = self._trusted, -self._direction, None
        self._resting_until = now + self._rest * (5 if self.source_is_serial else 1)
        self._rest = min(self._rest * 2, _LONGEST_REST)
