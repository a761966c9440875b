"""All that a call leaves, by name: what it returns, the arguments that it updates, and its gradients."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor


class Part(NamedTuple):
    kind: Literal["returned", "updated", "gradient"]
    name: str  # an argument's or a parameter's. For what is returned, its place: "", "[2]" or "['mean']".

    def describe(self) -> str:
        if self.kind != "returned":
            return f"the gradient of {self.name}" if self.kind == "gradient" else f"the argument {self.name}"
        is_number = self.name[1:-1].isdigit()
        return f"output {self.name[1:-1] if is_number else self.name}" if self.name else "its output"


class Mismatch(Exception):
    """What a call left can't even be compared."""

    def __init__(self, message: str, part: Part | None = None, *, in_type: bool = False) -> None:
        super().__init__(message)
        self.part, self.in_type = part, in_type


class Left(NamedTuple):
    """As the call left it. Nothing here has been looked into yet."""

    returned: Any
    others: dict[Part, Any]

    def named(self, device: torch.device) -> dict[Part, Tensor]:
        found = {**{Part("returned", name): leaf for name, leaf in returned_by_name(self.returned)}, **self.others}
        return {part: _as_tensor(part, leaf, device) for part, leaf in found.items()}

    @property
    def gaps(self) -> list[bool]:
        """Which of the returned items are None."""
        return [each is None for each in _items(self.returned)]

    def arranged(self, parts: Sequence[Part], gaps: list[bool], like: Sequence[Tensor], any_type: bool) -> list[Tensor]:
        """In the order of the reference's `parts`, which were `like` these. Raises Mismatch."""
        wanted = [part.name for part in parts if part.kind == "returned"]
        # Where the reference returns nothing, no caller looks at what is returned.
        named = (self if wanted else self._replace(returned=None)).named(like[0].device)
        if set(got := [part.name for part in named if part.kind == "returned"]) != set(wanted):
            raise Mismatch(f"it returned {_listed(got)}, and the problem returns {_listed(wanted)}")
        if wanted and len(self.gaps) == len(gaps) and self.gaps != gaps:
            raise Mismatch("it returned None in another place than the problem does")
        for part, expected in zip(parts, like, strict=True):
            named[part] = named[part].to(expected.dtype) if any_type else named[part]
            for fact in ("shape", "dtype", "device", "layout"):
                if (theirs := getattr(named[part], fact)) != (ours := getattr(expected, fact)):
                    shown = [
                        str(each).removeprefix("torch.").removeprefix("Size").strip("()") for each in (theirs, ours)
                    ]
                    message = f"{part.describe()} has {fact} {shown[0]}, and the problem's has {shown[1]}"
                    raise Mismatch(message, part, in_type=fact == "dtype")
        return [named[part] for part in parts]


def returned_by_name(value: Any, place: str = "") -> Iterator[tuple[str, Any]]:
    """Dicts go by key. Lists and tuples go by order alone, however they nest, and None is passed over."""
    items = [each for each in _items(value) if each is not None]
    for index, item in enumerate(items):
        inner = f"{place}[{index}]" if len(items) > 1 else place
        if dataclasses.is_dataclass(item):
            item = {field.name: getattr(item, field.name) for field in dataclasses.fields(item)}
        if isinstance(item, dict):
            for key, each in dict.items(item):
                yield from returned_by_name(each, f"{inner}[{key!r}]")
        else:
            yield inner, item


def _items(value: Any) -> list[Any]:
    """By the built-in types' own methods, so that no code of a solution's runs once its clock has stopped."""
    for kind in (list, tuple):
        if isinstance(value, kind):
            return [item for each in kind.__iter__(value) for item in _items(each)]  # type: ignore[arg-type]
    return [value]


def _as_tensor(part: Part, leaf: Any, device: torch.device) -> Tensor:
    if type(leaf) in (Tensor, torch.nn.Parameter):
        plain: Tensor = leaf.detach()
        return plain.view(torch.uint8) if plain.dtype == torch.float4_e2m1fn_x2 else plain  # which has no operators
    if isinstance(leaf, (bool, int, float)):
        return torch.tensor(leaf, device=device)
    left = "it returned" if part.kind == "returned" else f"{part.describe()} is"
    raise Mismatch(f"{left} a {type(leaf).__name__}, and not a plain tensor", part)


def _listed(names: list[str]) -> str:
    if any("'" in name for name in names):
        return ", ".join(sorted(names))
    return f"{len(names)} tensor(s)" if names else "None"
