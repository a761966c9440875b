"""Episodes behind Gymnasium's interface."""

import os
import string
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from kernelgauge.base.errors import InputError, UnsupportedError
from kernelgauge.base.files import Source
from kernelgauge.devices.choice import DeviceName
from kernelgauge.formats.lookup import find_problem, find_problems
from kernelgauge.gym import episodes
from kernelgauge.gym.assignments import Assignment, make_rules
from kernelgauge.service.shared import reward_checker

try:
    import gymnasium
except ModuleNotFoundError:
    raise UnsupportedError("KernelEnv needs Gymnasium: pip install 'kernelgauge[gym]'") from None

_SAMPLE_LENGTH = 80


class _AnyText(gymnasium.Space[str]):
    """Gymnasium's Text wants a list of its characters, and a reply may hold any."""

    @property
    def is_np_flattenable(self) -> bool:
        return False

    def sample(self, mask: Any = None, probability: Any = None) -> str:
        return "".join(self.np_random.choice(list(string.printable), _SAMPLE_LENGTH))

    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _AnyText)


class KernelEnv(gymnasium.Env[str, str]):
    """An observation is the prompt, then feedback. An action is a model's whole reply.

    A step's reward is what it adds to the episode's score, so the rewards of an episode sum to that score.
    `rules` are language, contract, precision, rounds, min_own_share, timeout, cautions and baseline.
    """

    def __init__(
        self,
        problems: Source | Iterable[Source] = (),
        *,
        out: Source | None = "episodes",
        server: str | None = None,
        device: DeviceName = "auto",
        **rules: Any,
    ) -> None:
        self.observation_space, self.action_space = _AnyText(), _AnyText()
        self._rules = make_rules(**rules)
        self._problems = find_problems([problems] if isinstance(problems, str | os.PathLike) else problems)
        self.problem_names = [each.name for each in self._problems]
        self._out = None if out is None else Path(out).absolute()
        self._place = server, device
        self._episode: episodes.Episode | None = None
        self.record: Path | None = None  # the current episode's file

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[str, dict[str, Any]]:
        """The seed picks the problem, unless `options` names one. It has no part in the inputs, which stay secret."""
        super().reset(seed=seed)
        if unknown := set(options or ()) - {"problem"}:
            raise InputError(f"reset has no option {unknown.pop()!r}. Its one option is 'problem'.")
        if options:
            named = [each for each in self._problems if each.name == options["problem"]]
            problem = named[0] if named else find_problem(options["problem"])
        else:
            problem = self._problems[self.np_random.integers(len(self._problems))]
        self._episode = episodes.begin(Assignment(problem, self._rules))
        self.record = self._out and self._out / f"{uuid.uuid4().hex}{episodes.SUFFIX}"
        return self._episode.prompt, {"problem": problem.name}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        episode = self._episode
        if episode is None or episode.state != "open":
            raise gymnasium.error.ResetNeeded("No episode is open. Call reset().")
        if not isinstance(action, str):
            raise InputError(f"The action is a {type(action).__name__}. Give the model's reply as a str.")
        episode.play(action, reward_checker(*self._place))
        if self.record:
            episodes.save(episode, self.record)
        return episode.last_step()


gymnasium.register("KernelGauge-v0", "kernelgauge.gym.env:KernelEnv", nondeterministic=True)
