"""A failure on a shrunk problem convicts a solution only if it can't be put down to the shrinking.

This is the one place that reads a solution's text, and it can only withhold a rejection.
"""

import re
import symtable

from kernelgauge.base.errors import UnsupportedError
from kernelgauge.checking.rejection import Rejection
from kernelgauge.task.code import Solution
from kernelgauge.task.recipe import Sizes, describe_sizes, resized
from kernelgauge.task.source import stated_sizes
from kernelgauge.task.task import Task

_TILE = re.compile(r"(?:(?i:tile|block|thread)\w{0,30}|\bB[MNK]) {0,8}[= (] {0,8}(\d{1,3})\b")
_TILES = range(2, 129)  # a longer one spans a flattened tensor, not an axis
_LARGEST_BLOCK, _LARGEST_FILTER = 1024, 11


def may_be_tied(task: Task, solution: Solution, sizes: Sizes, lost_lengths: list[int], rejection: Rejection) -> bool:
    if rejection.at_stated_sizes:
        return False
    if rejection.may_be_out_of_bounds or task.changes_constants(sizes):
        return True
    stated = stated_sizes(task, sizes)
    changed = {stated[name] for name in resized(sizes)}
    products = {a * b for a in changed for b in stated.values() if a * b > _LARGEST_BLOCK}
    widths = {whole // count for whole in changed for count in _part_counts(stated) if whole % count == 0}
    # Such as a convolution's output of 55 rows. A power of two, or a small number, may be there by chance.
    derived = {each for each in lost_lengths if each > _LARGEST_FILTER and each.bit_count() > 1}
    return bool(_numbers_in(solution) & (changed | products | widths | derived))


def split_tilings(task: Task, solution: str, sizes: Sizes) -> list[list[int]]:
    """A kernel may be right only in whole tiles, with no stray to show for it: its idle threads return early.

    For each tile that it names, the largest first: the lengths that hold one in each head or group, then in all.
    """
    tiles = sorted({tile for tile in map(int, _TILE.findall(solution)) if tile in _TILES}, reverse=True)
    parts = _part_counts(stated_sizes(task) | sizes)
    tilings = [[tile, *(tile * each for each in counts)] for tile in tiles for counts in (parts, [])]
    return [each for each in tilings if any(value % length for value in sizes.values() for length in each)]


def _part_counts(sizes: Sizes) -> list[int]:
    return [value for name, value in sizes.items() if value > 1 and re.search("group|head", name)]


def _numbers_in(solution: Solution) -> set[int]:
    """Those that could be a size written in: not in a comment, an unused constant, or the size of a block."""
    code = re.sub(r"(?ms)^def get_(init_)?inputs\b.*?(?=^\S|\Z)", "", solution.text)
    code = re.sub(r"//.*|#(?! *define).*|(?i:\w*(thread|block|warp|tile)\w* *[= (] *\d+)", "", code)
    # Many solutions repeat the problem's constants for a get_inputs of their own, and never use them otherwise.
    table = symtable.symtable(solution.source, "solution", "exec")
    pending = [each for each in table.get_children() if not each.get_name().startswith("get_")]
    used = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_referenced()}
    while pending:
        scope = pending.pop()
        used |= {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_global()}
        pending += scope.get_children()
    code = re.sub(r"(?m)^(\w+) *= *\d+ *$", lambda found: found[0] * (found[1] in used), code)
    return {int(digits) for digits in re.findall(r"(?<![\w.])\d{1,15}(?![\d.])", code)}


def tied(rejection: Rejection, sizes: Sizes) -> UnsupportedError:
    return UnsupportedError(
        f"{rejection} But the problem was shrunk to fit the emulator ({describe_sizes(resized(sizes))}), "
        "and the solution may be tied to the stated sizes. Check it on a GPU",
        cause="may_be_tied",
    )
