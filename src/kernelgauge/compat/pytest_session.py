"""Collect tests once, and then run any of them any number of times. For pytest 8 and 9."""

from collections.abc import Sequence
from typing import Any

import pytest
from _pytest.config import _prepareconfig
from _pytest.runner import runtestprotocol


def collected(arguments: list[str], plugins: Sequence[object]) -> pytest.Session:
    """Raises what `pytest.main` would print. The session never ends, so no plugin writes its report."""
    config = _prepareconfig(arguments, plugins)
    session = pytest.Session.from_config(config)
    config._do_configure()
    config.hook.pytest_sessionstart(session=session)
    config.hook.pytest_collection(session=session)
    return session


def run(item: pytest.Item) -> list[Any]:
    """The reports of its set-up, call and teardown. Fixtures wider than a function stay for the next test."""
    item._report_sections.clear()
    return runtestprotocol(item, log=False, nextitem=item.parent)  # type: ignore[arg-type]


def leave_for(session: pytest.Session, item: pytest.Item | None) -> None:
    """Tears down the fixtures that this test doesn't share."""
    session._setupstate.teardown_exact(item)
