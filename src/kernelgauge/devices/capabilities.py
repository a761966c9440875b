"""What a kind of device can do. Code outside this package goes by these, and never by which device it is."""

from msgspec import Struct


class Capabilities(Struct, frozen=True, kw_only=True):
    times: bool  # it has a clock and a profiler, so only one solution at a time may use it
    runs_stated_sizes: bool  # if not, a large task is shrunk
    contains_faults: bool  # a hang or a far stray harms nothing, so no mutant need be screened for it
    guards_every_call: bool  # guard bands and a forced thread order cost nothing
    has_own_memory: bool  # apart from the host's, and shared with whoever else uses the device
    runs_machine_code: bool  # so it runs what other compilers make, and Triton needs no interpreter
    has_sanitizer: bool = False


EMULATED = Capabilities(
    times=False,
    runs_stated_sizes=False,
    contains_faults=True,
    guards_every_call=True,
    has_own_memory=False,
    runs_machine_code=False,
)


def of_a_gpu(*, has_sanitizer: bool) -> Capabilities:
    return Capabilities(
        times=True,
        runs_stated_sizes=True,
        contains_faults=False,
        guards_every_call=False,
        has_own_memory=True,
        runs_machine_code=True,
        has_sanitizer=has_sanitizer,
    )
