"""Signal a process and all that it started."""

import contextlib
import os
import signal


def signal_group(group: int, number: signal.Signals = signal.SIGKILL) -> None:
    """They may have ended already."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(group, number)
