"""See what a test sees: the tensors that it compares, and those that its variables hold when it ends."""

import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from kernelgauge.task.tensors import tensors_in

_COMPARISONS = {"isclose", "allclose", "equal"}  # `torch.testing.assert_close` calls the first
# These count in the test's own file, and in a helper that is named like a comparison.
_DIFFERENCES = {"sub", "__sub__", "eq", "__eq__"}
_COMPARES = re.compile(r"assert|close|check|compare|err|diff|ratio", re.IGNORECASE)
_NEAR = 0.1  # a difference that is this small beside its operands is a comparison
_LEAVES_TORCH = {"numpy", "tolist", "__array__"}
_MOST_PAIRS, _MOST_FRAMES, _MOST_VARIABLES = 256, 16, 256
_PART = 2**18  # of a larger tensor, its first and last elements are kept, and as many from all through it


@dataclass
class Pair:
    line: int  # in the test's file
    left: Tensor
    right: Tensor
    compares: bool  # a difference may be the test's own arithmetic


@dataclass
class Snapshot:
    pairs: list[Pair] = field(default_factory=list)
    variables: dict[str, Tensor] = field(default_factory=dict)  # by a number, and then words for it

    @property
    def compared(self) -> list[int]:
        return [place for place, pair in enumerate(self.pairs) if pair.compares]


class Observer(TorchFunctionMode):
    def __init__(
        self, test_file: str, is_audited: Callable[[str], object], waved_through: Collection[int] = ()
    ) -> None:
        """The comparisons at the places `waved_through` all agree, so that the test runs to its end."""
        super().__init__()
        self._test_file, self._is_audited, self._waved_through = test_file, is_audited, waved_through
        self._frames: list[FrameType] = []
        self._errors = WeakIdKeyDictionary()  # made from a comparison. Their last bits mean nothing.
        self._last_read: tuple[int, Any] = 0, None
        self.snapshot = Snapshot()
        self.drawn: dict[int, None] = {}
        self.makes_ones = False

    def __torch_function__(self, func: Any, types: object, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if name in ("rand", "randn"):
            self.drawn |= dict.fromkeys(result.shape[::-1])
        self.makes_ones |= name in ("ones", "ones_like")
        with torch._C.DisableTorchFunction():
            if name in _COMPARISONS or name in _DIFFERENCES:
                result = self._compare(name, args, result)
            if isinstance(result, Tensor) and self._errors and any(each in self._errors for each in tensors_in(args)):
                self._errors[result] = True
            elif name in _LEAVES_TORCH and _is_plain(args[0]) and (line := self._line(is_meant=True)):
                self._read(line, args[0])
        return result

    def _read(self, line: int, tensor: Tensor) -> None:
        """Two alike that leave torch on one line are about to be compared, as by `numpy.testing`."""
        (last_line, last), kept = self._last_read, _kept(tensor)
        if last_line == line and last.shape == kept.shape and len(self.snapshot.pairs) < _MOST_PAIRS:
            self.snapshot.pairs.append(Pair(line, last, kept, _are_near(last, kept)))
        self._keep(f"{len(self.snapshot.variables)} what line {line} reads", tensor)
        self._last_read = line, kept

    def _compare(self, name: str, args: tuple[Any, ...], result: Any) -> Any:
        pairs, is_difference = self.snapshot.pairs, name in _DIFFERENCES
        alike = len(args) > 1 and _is_plain(args[0]) and _is_plain(args[1]) and args[0].shape == args[1].shape
        if not alike or len(pairs) == _MOST_PAIRS or not (line := self._line(is_meant=not is_difference or None)):
            return result
        left, right = _kept(args[0]), _kept(args[1])
        pairs.append(Pair(line, left, right, not is_difference or _are_near(left, right)))
        if len(pairs) - 1 in self._waved_through:
            result = True if isinstance(result, bool) else torch.full_like(result, "sub" not in name)
        if pairs[-1].compares and isinstance(result, Tensor):
            self._errors[result] = True
        return result

    def _keep(self, key: str, tensor: Tensor) -> None:
        if len(self.snapshot.variables) < _MOST_VARIABLES and tensor not in self._errors:
            self.snapshot.variables[key] = _kept(tensor)

    def hold_frames(self) -> None:
        """At a launch. A frame that is held keeps its variables after it has returned."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if frame.f_code.co_filename == self._test_file and frame not in self._frames:
                self._frames += [frame] * (len(self._frames) < _MOST_FRAMES)

    def read_variables(self) -> None:
        with torch._C.DisableTorchFunction():
            for number, frame in enumerate(self._frames):
                for name, value in list(frame.f_locals.items()):
                    for path, tensor in _tensors(name, value) if name.isidentifier() else ():
                        self._keep(f"{number} `{path}`", tensor)
        self._frames.clear()

    def _line(self, is_meant: bool | None) -> int | None:
        """Of the test's file, unless an audited file made the call. With None, the caller's name decides."""
        for frame, line in traceback.walk_stack(sys._getframe()):
            code = frame.f_code
            if code.co_filename == self._test_file:
                return line if is_meant is not False else None
            if self._is_audited(code.co_filename):
                return None
            if is_meant is None and not frame.f_globals.get("__name__", "").startswith(("torch.", "kernelgauge.")):
                is_meant = bool(_COMPARES.search(code.co_name))
        return None


def _tensors(path: str, value: object, depth: int = 0) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor) and _is_plain(value):
        yield path, value
        if value.is_leaf and value.grad is not None and _is_plain(value.grad):
            yield f"{path}.grad", value.grad
    elif isinstance(value, torch.nn.Module):
        for name, each in (*value.named_parameters(), *value.named_buffers()):
            yield from _tensors(f"{path}.{name}", each)
    elif isinstance(value, (list, tuple, dict)) and depth < 2 and len(value) <= _MOST_VARIABLES:
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _tensors(f"{path}[{key!r}]", each, depth + 1)


def _is_plain(value: Any) -> bool:
    is_tensor = type(value) in (Tensor, torch.nn.Parameter)
    return is_tensor and value.layout == torch.strided and value.numel() and not (value.is_meta or value.is_complex())


def _are_near(left: Tensor, right: Tensor) -> bool:
    left, right = left.double().nan_to_num(0, 0, 0), right.double().nan_to_num(0, 0, 0)
    return bool((left - right).norm() <= _NEAR * left.norm())


def _kept(tensor: Tensor) -> Tensor:
    flat = tensor.detach().reshape(-1)
    if len(flat) > 3 * _PART:
        flat = torch.cat([flat[:_PART], flat[:: len(flat) // _PART | 1], flat[-_PART:]])
    return flat.to("cpu", copy=True)
