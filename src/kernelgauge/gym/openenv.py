"""Episodes behind OpenEnv's interface. Its server and its client do the rest."""

import functools
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

from kernelgauge.base.errors import InputError, UnsupportedError
from kernelgauge.base.files import Source

try:
    from openenv.core.env_server import Action, Environment, Observation, State, create_app

    from kernelgauge.gym.env import KernelEnv
except ModuleNotFoundError:
    raise UnsupportedError("This needs OpenEnv: pip install 'kernelgauge[openenv]'") from None


class KernelAction(Action):
    reply: str  # a model's whole reply


class KernelObservation(Observation):
    """Declared fields, since `metadata` doesn't reach every client."""

    text: str  # the prompt, then feedback
    truncated: bool = False  # the checker too often had no answer: leave the episode out
    info: dict[str, Any]


class KernelEnvironment(Environment):
    """It takes `KernelEnv`'s arguments."""

    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, problems: Source | Iterable[Source] = (), **options: Any) -> None:
        super().__init__()
        self._env, self._state = KernelEnv(problems, **options), State()

    def reset(
        self, seed: int | None = None, episode_id: str | None = None, problem: str | None = None, **_: Any
    ) -> KernelObservation:
        if problem is not None and problem not in self._env.problem_names:  # never a path: a prompt holds its text
            raise InputError(f"There is no problem {problem!r:.80} here. Name one that the environment was given.")
        text, info = self._env.reset(seed=seed, options=None if problem is None else {"problem": problem})
        self._state = State(episode_id=episode_id or uuid.uuid4().hex)
        return KernelObservation(text=text, info=info)

    def step(self, action: KernelAction, timeout_s: float | None = None, **_: Any) -> KernelObservation:
        text, reward, terminated, truncated, info = self._env.step(action.reply)
        self._state.step_count += 1
        return KernelObservation(text=text, reward=reward, done=terminated or truncated, truncated=truncated, info=info)

    @property
    def state(self) -> State:
        return self._state


def make_app(problems: Source | Iterable[Source] = (), *, sessions: int = 64, **options: Any) -> Any:
    """For uvicorn. `sessions` is how many clients may play at once; the rest is `KernelEnv`'s."""
    start = functools.partial(
        KernelEnvironment, list(problems) if isinstance(problems, Iterator) else problems, **options
    )
    start()  # a bad argument is refused now, and not at the first client
    return create_app(start, KernelAction, KernelObservation, env_name="kernelgauge", max_concurrent_envs=sessions)
