"""The table of a model's sites, and the launching of kernels at them."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from kernelgauge.library.handlers import Declined
from kernelgauge.library.loading import job_of, load_kernel


class Entry(NamedTuple):
    call: str  # the layer, the operator, and its ordinal within one call of that layer
    step: str
    kernel: str
    flags: tuple[str, ...]


class Runtime:
    def __init__(self, sources: dict[str, str], sites: dict[str, tuple[str, str, str, tuple[str, ...]]]) -> None:
        self.replaced: dict[str, Any] = {}
        self.only: set[str] = set()
        self.left_to_pytorch: dict[str, None] = {}  # in order of first call
        self.load = functools.cache(load_kernel)
        self.sources = sources
        self.names = {Entry(*entry): name for name, entry in sites.items()}
        self.styles = {(each.call, each.step, job_of(each.kernel)): each.kernel for each in self.names}
        self._jobs = {(call, job) for call, _, job in self.styles}
        self._calls = {call for call, _ in self._jobs}
        for entry in self.names:
            self.load(sources[entry.kernel], entry.flags)

    def choose(self, call: str, step: str, styles: Sequence[str]) -> str:
        """Other sizes may lead to a call that the table lacks. Any style that this solution holds will do there."""
        job = job_of(styles[0])
        held = self.styles.get((call, step, job)) or next((each for each in self.sources if job_of(each) == job), None)
        if held is None:
            raise Declined(f"the stated sizes needed no {job} kernel")
        return held

    def uses(self, call: str, job: str, when: bool) -> bool:
        return (call, job) in self._jobs if call in self._calls else when

    def at_least(self, call: str, constant: str, needed: int) -> int:
        flags = (flag.partition("=") for entry in self.names if entry.call == call for flag in entry.flags)
        return max([needed, *(int(value) for name, _, value in flags if name == f"-D{constant}")])

    def is_read(self, call: str, job: str, result: torch.Tensor) -> bool:
        return self.uses(call, job, True)

    def launch(self, entry: Entry, arguments: tuple[Any, ...]) -> None:
        """A launch with other constants than its site's is at no site: a replacement was not compiled for it."""
        name = self.names.get(entry, "")
        if name in self.only or not self.only:
            (self.replaced.get(name) or self.load(self.sources[entry.kernel], entry.flags)).run(*arguments)

    def saw(self, handler: Any, tensors: list[torch.Tensor]) -> None:
        """Told of every operator, with its handler if it has one."""


class Call:
    """One call of an operator, as its handler sees the runtime."""

    def __init__(self, runtime: Runtime, name: str, target: torch.Tensor | None) -> None:
        self._runtime = runtime
        self._name = name
        self.target = target

    def launch(self, styles: Sequence[str], *arguments: Any, step: str = "", **constants: float) -> None:
        flags = tuple(f"-D{name}={_literal(value)}" for name, value in sorted(constants.items()))
        self._runtime.launch(Entry(self._name, step, self.choose(styles, step), flags), arguments)

    def choose(self, styles: Sequence[str], step: str = "") -> str:
        return self._runtime.choose(self._name, step, styles)

    def uses(self, job: str, when: bool) -> bool:
        return self._runtime.uses(self._name, job, when)

    def at_least(self, constant: str, needed: int) -> int:
        return self._runtime.at_least(self._name, constant, needed)

    def is_read(self, job: str, result: torch.Tensor) -> bool:
        return self._runtime.is_read(self._name, job, result)


def _literal(value: float) -> str:
    return f"{value!r}f" if isinstance(value, float) else str(int(value))
