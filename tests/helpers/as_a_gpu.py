"""An audit's pytest worker that treats the emulator as a GPU: no forks, and every launch screened and between bands."""

from msgspec.structs import replace

from kernelgauge.audit.project.worker import session


class Session(session.Session):
    def _open_device(self):
        device = super()._open_device()
        device.can = replace(device.can, contains_faults=False)
        return device

    def _run(self, *arguments, **options):
        if self._stage.triton:
            self._stage.triton.tally.steps = 0
        return super()._run(*arguments, **options)
