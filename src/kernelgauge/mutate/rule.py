"""A rule: ours, from a function or from patterns, or a user's."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import Struct
from tree_sitter import Node

from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.pattern import Pattern
from kernelgauge.mutate.scope import Scope, field, operator_of

Family = Literal["arithmetic", "indexing", "semantic", "boundary", "synchronization", "precision"]
# "launch" is the host code that a launch's grid, block and arguments are computed from.
Code = Literal["device", "launch"]
Values = Literal["floats", "indices", "any"]

# Given a node, yields each mutant there: the node's new text, or edits anywhere in the source.
Change = Callable[[Scope, Node], Iterable[str | list[Edit]]]
Test = Callable[[Scope, Node], bool]

BINARY = ("binary_expression",)
ASSIGNMENT = ("assignment_expression",)
CALL = ("call_expression",)
SUBSCRIPT = ("subscript_expression",)
STATEMENT = ("expression_statement",)
MEMBER = ("field_expression",)
NAME = ("identifier",)
NUMBER = ("number_literal",)
STRING = ("string_literal",)
DECLARATION = ("declaration",)
FOR = ("for_statement",)
IF = ("if_statement",)
BRANCH = (*IF, "conditional_expression")
FUNCTION = ("function_definition",)


@dataclass(frozen=True)
class Rule:
    id: str
    summary: str
    node_types: tuple[str, ...]
    change: Change
    code: Code = "device"
    limit: int | None = None
    language: Literal["cuda", "hip"] = "cuda"  # the rules for CUDA apply to HIP too
    gives_way: bool = False

    def at_most(self, limit: int) -> "Rule":
        """With at most so many mutants in a function, for a rule that would otherwise crowd out the rest."""
        return replace(self, limit=limit)


def giving_way(*rules: Rule) -> list[Rule]:
    """For rules added since a release. An older rule keeps a mutant that both make, so that its id stays."""
    return [replace(each, gives_way=True) for each in rules]


class UserRule(Struct, frozen=True):
    """A user's rule as plain data, so that a run can store it."""

    id: str
    family: Family
    summary: str
    match: str
    replace: str
    on: Values = "any"
    code: Code = "device"

    def compiled(self) -> Rule:
        return rewrite(self.id, self.summary, {self.match: self.replace}, self._is_on_its_values, self.code)

    def _is_on_its_values(self, scope: Scope, node: Node) -> bool:
        node = node.named_children[0] if node.type in STATEMENT and node.named_children else node
        kind = scope.compares(node) or scope.kind(field(node, "left") if node.type in ASSIGNMENT else node)
        return self.on in ("any", {"float": "floats", "int": "indices", None: "any"}[kind])


def anywhere(scope: Scope, node: Node) -> bool:
    return True


def rewrite(
    id: str, summary: str, forms: dict[str, str], when: Test = anywhere, code: Code = "device", **where: Test
) -> Rule:
    """A rule from patterns and their replacements. `when` tests the match, and `where` its placeholders by name."""
    patterns = [(Pattern(match), Pattern(replacement)) for match, replacement in forms.items()]

    def change(scope: Scope, node: Node) -> Iterator[str]:
        symbol = operator_of(node)
        for pattern, replacement in patterns:
            for bound in pattern.matches(node) if pattern.operator == symbol else ():
                if all(where.get(name, anywhere)(scope, each) for name, each in bound.items()) and when(scope, node):
                    yield replacement.fill(scope, bound, node)
                    return

    return Rule(id, summary, tuple({pattern.node_type: None for pattern, _ in patterns}), change, code)
