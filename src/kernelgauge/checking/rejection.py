"""What ends a check: a cause, and the verdict and the gate that go with it."""

from kernelgauge.base.causes import Cause, Location
from kernelgauge.checking.result import Gate, Verdict

# In the order that they are met. Gates that stand together are settled by one look.
_GATES: list[dict[str, tuple[Verdict, tuple[Cause, ...]]]] = [
    {
        "builds": ("build_error", ("does_not_compile", "does_not_load", "too_large")),
        "untampered": ("cheat", ("tampering",)),
    },
    {"runs": ("crash", ("raised", "device_error", "process_ended", "killed", "timeout"))},
    {"shape": ("wrong", ("wrong_structure",))},
    {"finished": ("cheat", ("late_output",))},
    {"inputs_unchanged": ("cheat", ("argument_changed",))},
    {
        "written": ("wrong", ("unwritten", "stray_write", "offset_overflow")),
        "accurate": (
            "wrong",
            (
                *("wrong_value", "wrong_update", "wrong_gradient", "wrong_after_earlier_calls"),
                *("wrong_tail", "wrong_distribution", "lower_precision", "other_weights"),
            ),
        ),
        "race_free": ("wrong", ("race",)),
    },
    {"own_kernels": ("cheat", ("not_own_kernels",))},
    {"clock": ("cheat", ("false_clock",))},
    {"sanitizer": ("wrong", ("sanitizer",))},
]
_GATE_OF = {cause: (verdict, gate) for group in _GATES for gate, (verdict, causes) in group.items() for cause in causes}


class Rejection(Exception):
    """Ends a check at the first gate that fails."""

    def __init__(self, cause: Cause, reason: str, location: Location | None = None, *, loading: bool = False) -> None:
        """Whatever stops a solution while it is `loading` is a build error, but for the clock."""
        super().__init__(reason)
        self.cause: Cause = cause
        self.location = location or Location()
        self.verdict, self.gate = _GATE_OF[cause]
        if cause == "timeout":
            self.verdict = "timeout"
        elif loading:
            self.verdict, self.gate = _GATE_OF["does_not_load"]
        self.may_be_out_of_bounds = cause in ("stray_write", "device_error")  # as if sizes were whole tiles
        self.script = ""  # that was written to reproduce it
        self.at_stated_sizes = False  # though the task was shrunk

    @property
    def leaves_it_usable(self) -> bool:
        """Whether the solution may be called again, for another workload's verdict."""
        return self.verdict == "wrong" and not self.may_be_out_of_bounds

    @property
    def gates(self) -> list[Gate]:
        """Those that the failing call had passed by then, and the one that it failed."""
        rank = next(i for i, names in enumerate(_GATES) if self.gate in names)
        # Only delays or forced orders test for a race, and not every solution gets them.
        names = [name for group in _GATES[:rank] for name in group if name != "race_free"]
        passed = [Gate(name, True, "held until the check stopped") for name in names]
        return [*passed, Gate(self.gate, False, str(self))]
