"""A confined worker for one solution, with its scratch folder."""

import contextlib
import shutil

from kernelgauge.base import cache
from kernelgauge.base.errors import UnsupportedError
from kernelgauge.checking.messages import RunnerCalls
from kernelgauge.devices.choice import DeviceKind
from kernelgauge.process.fork_server import Spawn
from kernelgauge.process.interfaces import speaking
from kernelgauge.process.worker import ForkServer, Worker

RUNNER = "kernelgauge.checking.workers.runner"
_START_TIMEOUT_S = 900


class Sandbox:
    def __init__(self, server: ForkServer, kind: DeviceKind, memory_bytes: int) -> None:
        self._server, self._memory_bytes = server, memory_bytes
        self._scratch = cache.scratch_folder()
        try:
            self.worker = Worker(server, Spawn(f"{RUNNER}:Runner", [kind, str(self._scratch)], memory_bytes))
            self._confinement = speaking(RunnerCalls, self.worker.call, timeout_s=_START_TIMEOUT_S).start()
        except BaseException:
            shutil.rmtree(self._scratch, ignore_errors=True)
            raise

    @property
    def warnings(self) -> list[str]:
        if not (missing := self._confinement.missing):
            return []
        return [
            f"NOT CONFINED in its {' or '.join(missing)}: this machine lacks Landlock or user namespaces. "
            "Run untrusted solutions inside a container or a virtual machine."
        ]

    def hand_over(self, service: str) -> Worker:
        """To another worker, in the same scratch folder, where a slow build may lie."""
        self.worker.stop()
        self.worker = Worker(self._server, Spawn(service, [str(self._scratch)], self._memory_bytes))
        return self.worker

    def close(self) -> None:
        with contextlib.suppress(UnsupportedError):
            self.worker.stop()
        shutil.rmtree(self._scratch, ignore_errors=True)
