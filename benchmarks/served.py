"""A `kernelgauge serve` of one's own, on loopback."""

import contextlib
import os
import subprocess
import sys


class Served:
    """It can be started again, on the same port and with the same state."""

    def __init__(self, state, *options, token=""):
        self._command = [sys.executable, "-m", "kernelgauge", "serve", "--state", str(state), *map(str, options)]
        self._environment = {**os.environ, "KERNELGAUGE_TOKEN": token}
        self.url = "http://127.0.0.1:0"
        self.start()

    def start(self):
        command = [*self._command, "--port", self.url.rpartition(":")[2]]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=self._environment)
        with self.process.stdout as said:
            line = said.readline()
        if not line:
            raise RuntimeError(f"The server did not start: exit code {self.process.wait()}.")
        self.url = line.split()[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        self.process.kill()
        self.process.wait()
