"""Problems take turns, so that a slow one doesn't hold up the others. All that it has done so far is in the run."""

import math
import time
from collections.abc import Callable

FIRST_TURN_S = 300.0


class SetAside(Exception):
    """The problem's turn is over. It resumes, for twice as long, once the others have had theirs."""


class Turn:
    def __init__(self, seconds: float = math.inf, others_wait: Callable[[], bool] = lambda: False) -> None:
        self._ends_at, self._others_wait = time.monotonic() + seconds, others_wait

    def require_time(self) -> None:
        """Before each piece of work."""
        if time.monotonic() > self._ends_at and self._others_wait():
            raise SetAside
