"""`torch.cuda`'s graphs on the emulator. Its runtime captures the streams: see build/native/emulator/graphs.cpp."""

import contextlib
import ctypes
import itertools
import weakref
from collections.abc import Callable, Iterator
from ctypes import byref, c_void_p
from typing import Any

import torch

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.devices.captured_operators import CapturedOperators

_CAPTURE_ERRORS = {
    900: "operation not permitted when stream is capturing",
    901: "operation failed due to a previous error during capture",
    903: "the capture was not ended on the stream that began it",
    904: "capturing stream has unjoined work",
}
_HostFunction = ctypes.CFUNCTYPE(None, c_void_p)


class _Recording:
    """The part of a graph that is in Python. The runtime calls each step at its place among the kernels' launches."""

    def __init__(self, operators: CapturedOperators) -> None:
        self.operators = operators
        self.steps: list[Callable[[], object]] = []
        self.errors: list[BaseException] = []  # none can pass through the runtime
        steps, errors = self.steps, self.errors  # with no cycle through `self`, its buffers are freed at once

        def run(index: int | None) -> None:
            try:
                if not errors:
                    steps[index or 0]()
            except BaseException as error:
                errors.append(error)

        self.run = _HostFunction(run)


class Graphs:
    def __init__(self, api: Any, current_stream: Callable[[], Any]) -> None:
        self._api = api
        self._current_stream = current_stream
        self._recording: _Recording | None = None
        self._while_capturing = contextlib.ExitStack()
        self._capture_stream: Any = None
        pools, graphs = itertools.count(1), self

        def new_pool() -> tuple[int, int]:
            return 0, next(pools)

        class CUDAGraph:
            def __init__(self, keep_graph: bool = False) -> None:
                self._replay: Callable[[], None] | None = None
                self._pool = new_pool()

            def capture_begin(self, pool: Any = None, capture_error_mode: str = "global", **_: object) -> None:
                if self._replay:
                    raise RuntimeError("This CUDAGraph instance already owns a captured graph.")
                self._pool = pool or self._pool
                graphs._begin()

            def capture_end(self) -> None:
                self._replay = graphs._end()

            def replay(self) -> None:
                if not self._replay:
                    raise RuntimeError("Called CUDAGraph::replay without a preceding successful capture.")
                self._replay()

            def reset(self) -> None:
                self._replay = None

            def pool(self) -> tuple[int, int]:
                return self._pool

            def instantiate(self) -> None:
                """Ending the capture has done it."""

            def register_generator_state(self, generator: object) -> None:
                """A replay draws from the generator itself."""

            def raw_cuda_graph(self) -> int:
                raise UnsupportedError("the emulator can't run this solution: it asks for a CUDA graph's handle")

            raw_cuda_graph_exec = raw_cuda_graph

        self.graph_class = CUDAGraph
        self.replacements: dict[str, object] = {
            "CUDAGraph": CUDAGraph,
            "graph": self._capturing,
            "graph_pool_handle": new_pool,
            "is_current_stream_capturing": self.is_capturing,
        }

    def check(self, status: int) -> None:
        """Raises what capturing forbids. A kernel's fault is reported when the call ends."""
        if status in _CAPTURE_ERRORS:
            self._api.cudaGetLastError()
            raise RuntimeError(f"CUDA error: {_CAPTURE_ERRORS[status]}")

    def is_capturing(self) -> bool:
        status = ctypes.c_int()
        self._api.cudaStreamIsCapturing(self._current_stream().handle, byref(status))
        return bool(status.value)

    def synchronize(self) -> None:
        self.check(self._api.cudaStreamSynchronize(self._current_stream().handle))

    def is_recording(self) -> bool:
        """Whether work from Python goes into a graph now."""
        capturing = self.is_capturing()
        if capturing and not self._recording:
            raise UnsupportedError("the emulator can't run this solution: it calls PyTorch in a capture begun in C++")
        return capturing

    def submit(self, work: Callable[[], object]) -> None:
        """Does it now, or at each replay of the graph that is being captured."""
        if self._recording and self.is_capturing():
            steps = self._recording.steps
            self._api.cudaLaunchHostFunc(self._current_stream().handle, self._recording.run, c_void_p(len(steps)))
            steps.append(work)
        else:
            work()

    def abandon(self) -> None:
        """A capture that a solution left open must not swallow the work of whatever comes next."""
        self._while_capturing.close()
        self._recording = None
        self._api.kg_abandon_capture()

    @contextlib.contextmanager
    def _capturing(
        self, cuda_graph: Any, pool: object = None, stream: Any = None, *_: object, **__: object
    ) -> Iterator[None]:
        self._capture_stream = self._capture_stream or torch.cuda.Stream()
        torch.cuda.synchronize()
        with stream or self._capture_stream:
            cuda_graph.capture_begin(pool)
            try:
                yield
            finally:
                cuda_graph.capture_end()

    def _begin(self) -> None:
        if self._current_stream() is torch.cuda.default_stream():
            raise RuntimeError("CUDA graphs must be captured on a non-default stream.")
        self.check(self._api.cudaStreamBeginCapture(self._current_stream().handle, 0))
        self._recording = _Recording(CapturedOperators(self))
        self._while_capturing.enter_context(self._recording.operators)

    def _end(self) -> Callable[[], None]:
        """Returns what replays the graph."""
        api, recording, graph, ready = self._api, self._recording, c_void_p(), c_void_p()
        if not recording:
            raise RuntimeError("Called CUDAGraph::capture_end without a capture under way.")
        status = api.cudaStreamEndCapture(self._current_stream().handle, byref(graph))
        self.abandon()
        self.check(status)
        api.cudaGraphInstantiate(byref(ready), graph, ctypes.c_ulonglong(0))
        api.cudaGraphDestroy(graph)
        weakref.finalize(recording, api.cudaGraphExecDestroy, ready)

        def replay() -> None:
            self.synchronize()  # like an operator, it runs at once, after whatever is ahead of it on its stream
            with torch._C.DisableTorchFunction(), torch.inference_mode():
                api.cudaGraphLaunch(ready, None)
            if recording.errors:
                raise recording.errors.pop()

        return replay
