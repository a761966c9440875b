"""HIP is written for wavefronts of 64 lanes. A failure on warps of 32 convicts it only if the width can't be why."""

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.build import hip
from kernelgauge.build.artifacts import Extension, Target
from kernelgauge.checking.rejection import Rejection
from kernelgauge.checking.result import Result

_WARNING = "This HIP solution ran with warps 32 lanes wide. AMD's data-centre GPUs have wavefronts of 64."


class Width:
    """What one check learns from the builds that its solution asks for."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self._may_matter = False

    def note(self, extension: Extension, target: Target) -> None:
        if extension.language == "hip" and target.lanes == 32:
            self._may_matter |= target.kind != "rocm" and hip.may_depend_on_width(extension)
            self._result.warnings += [_WARNING] * (_WARNING not in self._result.warnings)

    def excuse(self, rejection: Rejection) -> None:
        if self._may_matter and rejection.verdict in ("wrong", "crash", "timeout") and rejection.gate != "shape":
            raise UnsupportedError(
                f"{str(rejection)[:700]} But a warp is 32 lanes wide here, and this HIP solution may be right only "
                "on wavefronts of 64. Check it with --device cpu, whose emulator has those",
                cause="may_be_tied",
            )
