"""Apply every rule at every place in a CUDA or HIP source."""

import functools
from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace
from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.build.unit import Function, Unit
from kernelgauge.mutate.catalogue import all_rules
from kernelgauge.mutate.hip_view import View
from kernelgauge.mutate.limits import is_past_limits, require_mutable_size
from kernelgauge.mutate.rule import Family, Rule, UserRule
from kernelgauge.mutate.scope import Scope, field

_RulesByPlace = dict[tuple[str, str], list[tuple[Family, Rule]]]  # by kind of code, and type of node


class Mutation(Struct, frozen=True, omit_defaults=True):
    rule: str
    family: Family
    edits: tuple[Edit, ...]
    second_rule: str | None = None  # for faults at two places; `rule` and `family` are then the first's

    def place(self) -> tuple[int, str]:
        return min(edit.start for edit in self.edits), self.rule


def find_mutations(source: str, extra_rules: Sequence[UserRule] = (), language: str = "cuda") -> list[Mutation]:
    """In source order. Where two rules write the same text, only one has it: a user's rule before ours."""
    if language != "hip":
        return list(_find(source, tuple(extra_rules), language))
    view = View(source)
    found = _find(view.text, tuple(extra_rules), language)
    return [replace(each, edits=tuple(map(view.in_source, each.edits))) for each in found]


def too_large(source: str, language: str = "cuda") -> list[str]:
    """The functions that `find_mutations` leaves alone."""
    unit = Unit(View(source).text if language == "hip" else source)
    return [each.name for each in unit.functions if _is_too_large(each)]


@functools.lru_cache(maxsize=512)  # the library's kernels come back in one problem after another
def _find(source: str, extra_rules: tuple[UserRule, ...], language: str) -> tuple[Mutation, ...]:
    unit, rules = Unit(source), _rules_by_place(extra_rules, language)
    require_mutable_size(unit.root.descendant_count)
    users = {each.id for each in extra_rules}
    newer = {rule.id for _, rule in all_rules() if rule.gives_way}
    found: dict[int, Mutation] = {}
    for function in unit.functions:
        if _is_too_large(function):
            continue
        for mutation in _in_function(Scope(unit, function), rules):
            mutated = syntax.apply(unit.source, mutation.edits)
            earlier = found.get(hash(mutated))
            if mutated != unit.source and not (earlier and (earlier.rule in users or mutation.rule in newer)):
                found[hash(mutated)] = mutation
    return tuple(sorted(found.values(), key=Mutation.place))


def _in_function(scope: Scope, rules: _RulesByPlace) -> Iterator[Mutation]:
    code = "device" if scope.function.runs_on_device else "launch"
    limited: dict[tuple[str, int], list[Mutation]] = {}
    plain: list[Mutation] = []
    for node in scope.nodes if code == "device" else _launch_arithmetic(scope.function):
        for family, rule in [] if node.has_error else rules.get((code, node.type), []):
            for change in rule.change(scope, node):
                edits = (syntax.replace(node, change),) if isinstance(change, str) else tuple(change)
                chosen = limited.setdefault((rule.id, rule.limit), []) if rule.limit else plain
                chosen.append(Mutation(rule.id, family, edits))
    for (_, limit), candidates in limited.items():  # spread evenly through the function
        count = min(limit, len(candidates))
        yield from (candidates[(2 * index + 1) * len(candidates) // (2 * count)] for index in range(count))
    yield from plain


@functools.lru_cache(maxsize=8)
def _rules_by_place(extra_rules: tuple[UserRule, ...], language: str) -> _RulesByPlace:
    rules: _RulesByPlace = {}
    for family, rule in all_rules(extra_rules):
        for node_type in rule.node_types if rule.language in ("cuda", language) else ():
            rules.setdefault((rule.code, node_type), []).append((family, rule))
    return rules


def mutated_source(source: str, edits: tuple[Edit, ...]) -> str:
    return syntax.apply(source.encode(errors="replace"), edits).decode()


def _is_too_large(function: Function) -> bool:
    return is_past_limits(function.node, function.node.descendant_count, lambda node: node.named_children)


def _launch_arithmetic(function: Function) -> Iterator[Node]:
    """The launches, and the declarations and assignments that their grids and blocks are computed from."""
    nodes = list(syntax.walk(function.body))
    chosen = [node.parent for node in nodes if node.type == "kernel_call_syntax" and node.parent]
    names = {name for node in nodes if node.type == "kernel_call_syntax" for name in _names(node)}
    for node in reversed(nodes):
        if node.type in ("init_declarator", "function_declarator", "assignment_expression"):
            target = field(node, "left" if node.type == "assignment_expression" else "declarator")
            if set(islice(_names(target), 1)) & names:
                chosen.append(node)
                names.update(_names(node))
    if chosen:
        yield function.node  # for rules that look at how it prepares its buffers
    for root in chosen:
        yield from syntax.walk(root)


def _names(node: Node) -> Iterator[str]:
    return (syntax.text(each) for each in syntax.walk(node) if each.type.endswith("identifier"))
