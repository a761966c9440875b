"""Habits from warps of 32 lanes, in HIP code for wavefronts of 64."""

import re
from collections.abc import Iterator
from dataclasses import replace

from tree_sitter import Node

from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import renamed, renamed_call
from kernelgauge.mutate.idioms import SHUFFLE
from kernelgauge.mutate.rule import CALL, FUNCTION, NAME, NUMBER, Rule, rewrite
from kernelgauge.mutate.scope import Scope

_WIDTH_CONSTANT = re.compile(rb"(?i)\b(\w*(?:warp|wave|lanes)\w*)[ \t]*=?[ \t]*\b(64)\b")


def _crosses_lanes(scope: Scope, node: Node) -> bool:
    return bool(re.search(rb"__shfl|__ballot", scope.unit.code))


def _narrow_constant(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """Wherever it is defined, since that is seldom in the function that uses it."""
    for found in _WIDTH_CONSTANT.finditer(scope.unit.code):
        if found[1].decode() in scope.code:
            yield [Edit(*found.span(2), "32")]


def _has_ballot(scope: Scope, node: Node) -> bool:
    return "__ballot" in scope.code


_RULES = [
    Rule(
        "wavefront-of-32-lanes",
        "wavefront code assumes 32 lanes in one place",
        NUMBER + NAME,
        renamed({"warpSize": "32", "64": "32", "63": "31"}, _crosses_lanes),
    ),
    Rule("wavefront-constant-of-32", "the constant for a wavefront's width is 32", FUNCTION, _narrow_constant),
    rewrite(
        "shuffle-within-32-lanes",
        "a shuffle stays within half a wavefront",
        {"$f($mask, $v, $by)": "$f($mask, $v, $by, 32)"},
        f=SHUFFLE,
    ).at_most(2),
    rewrite("ballot-in-32-bits", "a ballot loses its upper 32 lanes", {"__ballot($vote)": "(unsigned)__ballot($vote)"}),
    Rule(
        "count-32-lanes",
        "the bits of a ballot are counted or searched in its lower half",
        CALL,
        renamed_call({"__popcll": "__popc", "__ffsll": "__ffs"}),
    ),
    Rule(
        "lane-bit-in-32-bits",
        "a lane's bit is made by shifting a 32-bit 1",
        NUMBER,
        renamed({"1ull": "1u", "1ULL": "1u"}, _has_ballot),
    ),
]
RULES = [replace(rule, language="hip") for rule in _RULES]
