"""A task's workloads, from the list of cases that its benchmark gives."""

from collections.abc import Sequence
from typing import Any

import msgspec

from kernelgauge.base.errors import InputError
from kernelgauge.task.task import Listed

MOST_WORKLOADS = 1000


def name_of(case: dict[str, Any]) -> str:
    return " ".join(f"{key}={value}" for key, value in case.items() if key != "seed")[:200]


def require_some(cases: Sequence[object], what: str) -> None:
    if not 0 < len(cases) <= MOST_WORKLOADS:
        raise InputError(f"{what} lists {len(cases)} workloads. Give it from 1 to {MOST_WORKLOADS:,}.")


def listed(case: dict[str, Any], among: Sequence[dict[str, Any]], *, timed: bool = True) -> Listed:
    """Its positive whole numbers are its sizes. One that no other case has otherwise is a constant."""
    sizes = {key: value for key, value in case.items() if type(value) is int and value > 0 and key != "seed"}
    constant = {key for key in sizes if len(among) > 1 and all(each.get(key) == sizes[key] for each in among)}
    return Listed(
        name_of(case),
        tuple((key, value) for key, value in sizes.items() if key not in constant),
        tuple((key, value) for key, value in sizes.items() if key in constant),
        as_facts({key: value for key, value in case.items() if key not in sizes}),
        timed,
    )


def as_facts(value: object) -> str:
    return msgspec.json.encode(value).decode()
