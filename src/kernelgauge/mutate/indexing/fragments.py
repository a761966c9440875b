"""Tensor-core fragments, their layouts and their strides."""

from collections.abc import Iterator

from tree_sitter import Node

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit
from kernelgauge.mutate.changes import changed_argument, removed, renamed
from kernelgauge.mutate.idioms import calling, index_of
from kernelgauge.mutate.rule import CALL, NAME, STATEMENT, SUBSCRIPT, Rule
from kernelgauge.mutate.scope import Scope, arguments_of, field, operator_of, unwrapped

_OTHER_LAYOUT = {"row_major": "col_major", "col_major": "row_major"}
_OTHER_STORED_LAYOUT = {f"mem_{old}": f"mem_{new}" for old, new in _OTHER_LAYOUT.items()}
_LOAD, _STORE = calling("load_matrix_sync"), calling("store_matrix_sync")


def _same_fragment(scope: Scope, node: Node) -> Iterator[list[Edit]]:
    """A load's address forgets where its fragment lies in the tile."""
    if _LOAD(scope, node) and len(arguments := arguments_of(node)) > 1:
        address = unwrapped(arguments[1])
        if operator_of(address) == "&" and (element := field(address, "argument")).type in SUBSCRIPT:
            yield [syntax.replace(index_of(element), "0")]


RULES = [
    Rule(
        "swap-fragment-layout",
        "a fragment is declared with the other layout",
        ("type_identifier", *NAME),
        renamed(_OTHER_LAYOUT),
    ),
    Rule("swap-stored-layout", "an accumulator is stored with the other layout", NAME, renamed(_OTHER_STORED_LAYOUT)),
    Rule("drop-fragment-fill", "an accumulator is not cleared first", STATEMENT, removed(calling("fill_fragment"))),
    Rule(
        "drop-fragment-product",
        "a product of fragments, such as a correction for TF32, is left out",
        STATEMENT,
        removed(calling("mma_sync")),
    ),
    # Strides must stay multiples of 16 bytes, or the fault would only be a crash.
    Rule(
        "fragment-load-stride",
        "a fragment is loaded with a stride that is too short",
        CALL,
        changed_argument(_LOAD, 2, "{} - 8"),
    ),
    Rule(
        "fragment-store-stride",
        "an accumulator is stored with a stride that is too short",
        CALL,
        changed_argument(_STORE, 2, "{} - 8"),
    ),
    Rule("fragment-at-tile-start", "a fragment is loaded from the first column of its tile", CALL, _same_fragment),
]
