"""A worker confines itself, in two steps. Between them it opens its device, whose driver may need any system call."""

import contextlib
import glob
import os
import resource
import sys
import tempfile

from kernelgauge.base import cache, scratch
from kernelgauge.process.confinement import landlock, libc, namespaces, seccomp
from kernelgauge.process.confinement.probe import Probe
from kernelgauge.process.confinement.terms import Allowance, Confinement

_MAX_FILE_BYTES = 2**30
_DEVICES = ("null", "zero", "full", "random", "urandom", "nvidia*", "dxg", "kfd", "dri/renderD*")
_FOLDER_VARIABLES = ("HOME", "TMPDIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR")


class Inside:
    """What a parent may ask of any worker."""

    def prepare_probe(self, allowance: Allowance) -> None:
        self._probe = Probe(allowance)

    def confine_files(self, allowance: Allowance) -> None:
        """While the process has one thread, and so before CUDA starts."""
        cache.root()  # it is remembered, and would look read-only afterwards
        self.keep_to(allowance, has_own_root=namespaces.enter(allowance, devices()))

    def keep_to(self, allowance: Allowance, *, has_own_root: bool) -> None:
        os.chdir(allowance.scratch)
        scratch.keep_to(allowance.scratch)
        os.environ.update(dict.fromkeys(_FOLDER_VARIABLES, str(allowance.scratch)), USER="solution")
        os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # its pool of processes would need /dev/shm
        tempfile.tempdir, sys.dont_write_bytecode = None, True
        most = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        resource.setrlimit(resource.RLIMIT_FSIZE, (min(most % 2**64, _MAX_FILE_BYTES),) * 2)
        libc.give_up_privileges()
        self._has_own_root, self._landlock = has_own_root, 0
        with contextlib.suppress(OSError):
            self._landlock = landlock.restrict(allowance, devices(), has_own_root=has_own_root)

    def confine_calls(self) -> Confinement:
        working = {"namespaces": self._has_own_root, "Landlock": self._landlock, "seccomp": self.filter_calls()}
        return self._probe.run([name for name, works in working.items() if works])

    def filter_calls(self) -> bool:
        scoped = self._landlock >= landlock.SCOPES_SIGNALS
        rules = seccomp.rules_for(has_own_root=self._has_own_root, signals_are_scoped=scoped)
        with contextlib.suppress(OSError):
            seccomp.install(rules)
            return True
        return False


def devices() -> list[str]:
    return [path for pattern in _DEVICES for path in glob.glob(f"/dev/{pattern}")]
