"""What an operator's handler is written with."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import torch

Handler = TypeVar("Handler", bound=Callable[..., Any])

OPERATORS: dict[str, Callable[..., Any]] = {}
FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}


class Declined(Exception):
    """Raised by a handler, with the reason, before it has changed any argument. PyTorch then runs the operator."""


class Kernels(Protocol):
    """A handler's first argument. A kernel is named `<job>_<style>`, and a job's styles take the same arguments."""

    target: torch.Tensor | None  # what an in-place operator overwrites. A result that is elsewhere is copied into it.

    def launch(self, styles: Sequence[str], *arguments: Any, step: str = "", **constants: float) -> None:
        """Call `run` of one of these kernels, compiled with the constants as macros.

        Offer the styles that are fast at this shape. The one chosen at the stated sizes then runs at all sizes.
        Launches of one job share a site, unless their `step` or their constants differ.
        """

    def choose(self, styles: Sequence[str], step: str = "") -> str:
        """The kernel that `launch` will run."""

    def uses(self, job: str, when: bool) -> bool:
        """For a choice between jobs that are each right at every shape: `when`, as it was at the stated sizes."""

    def at_least(self, constant: str, needed: int) -> int:
        """A constant that may be larger than needed: as at the stated sizes if that will do, to keep the site."""

    def is_read(self, job: str, result: torch.Tensor) -> bool:
        """Whether the model goes on to read this result. If not, the job that writes it is left out."""


def operator(*names: str) -> Callable[[Handler], Handler]:
    """Handle ATen operators, in place too: "max.dim" is one overload, "add" all of them.

    What such a handler asks of PyTorch is not grafted, so it asks only for views, copies and buffers.
    """

    def register(handler: Handler) -> Handler:
        OPERATORS.update(dict.fromkeys(names, handler))
        return handler

    return register


def function(*functions: Callable[..., Any]) -> Callable[[Handler], Handler]:
    """Handle Python functions whose ATen operators differ by backend, or compute results that nobody reads.

    The ATen operators that such a handler reaches are grafted in turn. The functions that it calls are not.
    """

    def register(handler: Handler) -> Handler:
        FUNCTIONS.update(dict.fromkeys(functions, handler))
        return handler

    return register


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise Declined(otherwise)


def require_float32(*tensors: torch.Tensor | None) -> None:
    for tensor in tensors:
        if tensor is not None and tensor.dtype != torch.float32:
            raise Declined(f"our kernels take float32, and not {str(tensor.dtype).removeprefix('torch.')}")
