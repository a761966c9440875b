"""Collect a project's tests, and run one of them on one input."""

import contextlib
import inspect
import os
import random
import sys
from collections.abc import Callable, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import TestCase

import numpy.random
import pytest
import torch

from kernelgauge.analysis.suggestions import HELPERS, resized, setup_lines
from kernelgauge.audit.project.worker.observing import Observer
from kernelgauge.base.errors import InputError, summarise
from kernelgauge.compat import pytest_session
from kernelgauge.compat.torch_errors import is_out_of_memory
from kernelgauge.run.tested import Call, Variation

_LONGEST_OUTPUT = 6000


@dataclass
class Ran:
    skipped: str | None = None  # why
    failure: str | None = None  # in a line
    output: str = ""
    out_of_memory: bool = False
    call: Call | None = None


class Tests:
    """It is also the plugin through which pytest tells it what happens."""

    __name__ = "kernelgauge-audit"  # the plugin for --emulate-gpu looks for it

    def __init__(self, arguments: list[str], scratch: Path) -> None:
        self.errors: dict[str, str] = {}
        self._during_call: Callable[[pytest.Item], contextlib.AbstractContextManager[object]] = contextlib.nullcontext
        self._ran = Ran()
        sys.dont_write_bytecode = True
        sys.path.append(os.getcwd())  # as under `python -m pytest`
        os.environ.update(COVERAGE_FILE=f"{scratch}/coverage", HYPOTHESIS_STORAGE_DIRECTORY=f"{scratch}/hypothesis")
        _seed(0)  # so that every worker collects the same, where parameters are drawn
        ours = [
            "-p",
            "kernelgauge.pytest_plugin",
            "-o",
            f"cache_dir={scratch}/cache",
            f"--basetemp={scratch}/{os.getpid()}",
        ]
        try:
            self._session = pytest_session.collected([*ours, *arguments], [self])
        except (Exception, SystemExit, pytest.skip.Exception, pytest.fail.Exception) as error:
            said = " ".join(map(str, error.args)) if isinstance(error, pytest.UsageError) else summarise(error, 2000)
            raise InputError("\n".join([f"pytest can't start: {said.strip()}", *self.errors.values()])) from None
        self.config = self._session.config
        self.items = {item.nodeid: item for item in self._session.items}

    def file_of(self, test: str) -> str:
        item = self.items[test]
        code = getattr(inspect.unwrap(item.obj), "__code__", None) if isinstance(item, pytest.Function) else None
        return code.co_filename if code else str(item.path)

    def run(
        self, test: str, observer: Observer, variation: Variation | None, seed: int = 0, *, shown: bool = False
    ) -> Ran:
        """A test that sets no seed gets this one. pytest takes long over a traceback that is to be `shown`."""
        item, self._ran = self.items[test], Ran()
        self._during_call = lambda item: self._calling(item, observer, variation)
        self.config.option.tbstyle = "short" if shown else "native"
        try:
            pytest_session.leave_for(self._session, item)
            _seed(seed)
            reports = pytest_session.run(item)
        except (Exception, pytest.exit.Exception) as error:  # in a fixture's teardown, or on purpose
            return Ran(failure=summarise(error))
        for report in reports[::-1]:
            if report.failed:
                self._ran.failure = self._ran.failure or "it fails"
                self._ran.output = "\n".join([report.longreprtext, *(text for _, text in report.sections)])
                self._ran.output = self._ran.output[-_LONGEST_OUTPUT:]
            elif report.skipped:
                is_expected = hasattr(report, "wasxfail")
                self._ran.skipped = (
                    "it is expected to fail"
                    if is_expected
                    else "it is skipped: " + report.longrepr[2].removeprefix("Skipped: ")
                )
        if not any(report.failed for report in reports):
            self._ran.failure = None
        return self._ran

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed or report.skipped:
            said = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
            self.errors[report.nodeid] = said[-_LONGEST_OUTPUT:]

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo and not self._ran.failure:
            self._ran.failure = call.excinfo.exconly().strip().partition("\n")[0][:150]
            self._ran.out_of_memory = is_out_of_memory(call.excinfo.value)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        with self._during_call(item):
            return (yield)

    @contextlib.contextmanager
    def _calling(self, item: Any, observer: Observer, variation: Variation | None) -> Generator[None, None, None]:
        """A variation is made by the very code that is suggested for it."""
        with pytest.MonkeyPatch.context() as monkeypatch:
            if variation:
                exec(
                    "\n".join([*HELPERS.values(), *setup_lines(variation)]),
                    {"torch": torch, "monkeypatch": monkeypatch},
                )
                if (resize := variation.resize) and resize.parameter:
                    item.funcargs[resize.parameter] = resized(item.funcargs[resize.parameter], resize)
            elif isinstance(item, pytest.Function):
                self._ran.call = _call_of(item)
            try:
                with observer:
                    yield
            finally:
                observer.read_variables()


def _seed(seed: int) -> None:
    random.seed(seed)
    numpy.random.seed(seed)
    torch.manual_seed(seed)


def _call_of(item: pytest.Function) -> Call | None:
    """None unless a function beside it could call it with the same arguments."""
    scope, parameters = vars(item.module), getattr(getattr(item, "callspec", None), "params", {})
    owner = item.cls
    sets_up = owner and any(getattr(owner, e, None) not in (None, TestCase.setUp) for e in ("setUp", "setup_method"))
    if sets_up or (owner and scope.get(owner.__name__) is not owner) or (not owner and item.originalname not in scope):
        return None
    call = Call(f"{owner.__name__}().{item.originalname}" if owner else item.originalname, {}, {})
    for name in (each for each in inspect.signature(item.obj).parameters if each in item.funcargs):
        value = item.funcargs[name]
        if name not in parameters:
            call.arguments[name] = None
        elif value is not parameters[name] or (text := _as_python(value, scope)) is None:
            return None
        else:
            call.arguments[name] = text
            if type(value) is int or (type(value) in (tuple, list) and all(type(each) is int for each in value)):
                call.sizes[name] = value
    return call if "torch" in scope else None


def _as_python(value: object, scope: dict[str, Any]) -> str | None:
    if isinstance(value, float) and value - value != 0:
        return f'float("{value}")'
    if value is None or type(value) in (bool, int, float, str, torch.dtype):
        return repr(value)
    if isinstance(value, (tuple, list)) and type(value) in (tuple, list):
        parts = [text for each in value if (text := _as_python(each, scope))]
        form = "[{}]" if isinstance(value, list) else "({},)" if len(value) == 1 else "({})"
        return form.format(", ".join(parts)) if len(parts) == len(value) else None
    return next((name for name, each in scope.items() if each is value), None)
