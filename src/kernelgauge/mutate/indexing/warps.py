"""Lanes, shuffles and their masks."""

import re

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.mutate.changes import renamed, renamed_call
from kernelgauge.mutate.idioms import SHUFFLE, holds_partial_total, named, of_thread, varies
from kernelgauge.mutate.rule import CALL, NAME, NUMBER, Rule, rewrite
from kernelgauge.mutate.scope import Scope

_HALF_WARP = {"32": "16", "warpSize": "16", "31": "15", "16": "8"}
_RELATIVE = named(r"__shfl_(down|up|xor)_sync")
_WARP_SIZE = named(r"32|(?i:warp_?(size)?)")


def _in_warp_code(scope: Scope, node: Node) -> bool:
    return "__shfl" in scope.code and not syntax.enclosing(node, ["array_declarator"])


def _every_lane_reads(scope: Scope, node: Node) -> bool:
    """After a butterfly, code that asks for lane 0 alone would not miss the other lanes' totals."""
    return not re.search(r"== 0\b", scope.code[node.end_byte - scope.unit.start_of(scope.function.body) :])


RULES = [
    Rule("halve-warp-size", "warp code assumes 16 lanes", NUMBER + NAME, renamed(_HALF_WARP, _in_warp_code)),
    rewrite(
        "warp-id-of-64-lanes",
        "the warp's number assumes 64 lanes",
        {"$t / $n": "$t / 64", "$t >> 5": "$t >> 6"},
        t=of_thread,
        n=_WARP_SIZE,
    ).at_most(1),
    rewrite(
        "lane-mask-off-by-one",
        "thread % 32 becomes thread & 32",
        {"$t % $n": "$t & $n", "$t & 31": "$t & 32"},
        t=of_thread,
        n=_WARP_SIZE,
    ).at_most(1),
    Rule(
        "shuffle-wrong-way",
        "a shuffle reads from lower lanes instead of higher, or the reverse",
        CALL,
        renamed_call({"__shfl_down_sync": "__shfl_up_sync", "__shfl_up_sync": "__shfl_down_sync"}),
    ),
    Rule(
        "butterfly-to-shift",
        "a total that every lane needs reaches lane 0 alone",
        CALL,
        renamed_call({"__shfl_xor_sync": "__shfl_down_sync"}, _every_lane_reads),
    ),
    rewrite(
        "shuffle-offset-as-lane",
        "a shuffle's offset is taken for a lane's number",
        {"$f($mask, $v, $by)": "__shfl_sync($mask, $v, $by)"},
        f=_RELATIVE,
    ).at_most(2),
    rewrite(
        "shuffle-by-one",
        "every step of a shuffle loop moves by one lane",
        {"$f($mask, $v, $by)": "$f($mask, $v, 1)"},
        f=_RELATIVE,
        by=varies,
    ).at_most(2),
    rewrite(
        "shuffle-half-width",
        "a shuffle stays within 16 lanes",
        {"$f($mask, $v, $by)": "$f($mask, $v, $by, 16)"},
        f=SHUFFLE,
    ).at_most(2),
    rewrite(
        "shuffle-half-mask",
        "only the 16 lanes of half a mask take part in a shuffle",
        {"$f($mask, $v, $by)": "threadIdx.x % 32 < 16 ? $f(0xffff, $v, $by) : $v"},
        f=SHUFFLE,
    ).at_most(1),
    rewrite(
        "broadcast-wrong-lane",
        "a value is broadcast from the wrong lane",
        {
            "__shfl_sync($mask, $v, 0)": "__shfl_sync($mask, $v, 1)",
            "__shfl_sync($mask, $v, $lane)": "__shfl_sync($mask, $v, 0)",
        },
    ),
    rewrite(
        "drop-broadcast",
        "each lane keeps its own value, in place of one lane's",
        {"__shfl_sync($mask, $v, $lane)": "$v"},
    ),
    rewrite(
        "wrong-leader",
        "lane 1 writes the total that lane 0 holds",
        {"$t == 0": "$t == 1"},
        holds_partial_total,
        t=of_thread,
    ).at_most(2),
]
