"""HIP source as the CUDA rules read it, and their edits carried back to the source as it is written."""

import re
from collections.abc import Iterator

from kernelgauge.build import syntax
from kernelgauge.build.syntax import Edit

_INDEX = re.compile(rb"\bhip(Thread|Block|Grid)(Idx|Dim)_([xyz])\b")
_MASKLESS = re.compile(rb"\b(__shfl(?:_down|_up|_xor)?)\s*\(")
_LAUNCH = re.compile(rb"\bhipLaunchKernelGGL\s*\(")
_PUNCTUATION = re.compile(rb"[()\[\]{},]")
_MASKED = re.compile(r"\b(__shfl\w*)_sync\((?:~0ull|0xffff), ")


class View:
    """With `threadIdx.x`, chevrons, and a mask in each shuffle."""

    def __init__(self, source: str) -> None:
        written = source.encode(errors="replace")
        code = syntax.code_only(written)
        edits = [
            Edit(*each.span(), (each[1].lower() + each[2] + b"." + each[3]).decode()) for each in _INDEX.finditer(code)
        ]
        edits += [Edit(*each.span(), f"{each[1].decode()}_sync(~0ull, ") for each in _MASKLESS.finditer(code)]
        edits += [edit for each in _LAUNCH.finditer(code) for edit in _as_chevrons(code, each)]
        self._view = syntax.apply(written, edits)
        self.text = self._view.decode()
        self._respelled: list[tuple[int, int, int]] = []  # start and end in the view, and the growth up to that end
        growth = 0
        for edit in sorted(edits, key=lambda each: each.start):
            start = edit.start + growth
            growth += len(edit.text.encode()) - (edit.end - edit.start)
            self._respelled.append((start, edit.end + growth, growth))

    def in_source(self, edit: Edit) -> Edit:
        """An edit that cuts into a respelled stretch takes all of it."""
        start, end = edit.start, edit.end
        touched = False
        for first, last, _ in self._respelled:
            start, end = first if first < start < last else start, last if first < end < last else end
            touched |= start <= first and last <= end
        text = self._view[start : edit.start].decode() + edit.text + self._view[edit.end : end].decode()
        return Edit(self._offset(start), self._offset(end), _MASKED.sub(r"\1(", text) if touched else text)

    def _offset(self, in_view: int) -> int:
        return in_view - next((growth for _, last, growth in reversed(self._respelled) if last <= in_view), 0)


def _as_chevrons(code: bytes, launch: re.Match[bytes]) -> Iterator[Edit]:
    commas, depth = [], 1
    for token in _PUNCTUATION.finditer(code, launch.end()):
        depth += (token[0] in b"([{") - (token[0] in b")]}")
        commas += [token.start()] * (depth == 1 and token[0] == b",")
        if depth == 0 or len(commas) == 5:
            break
    if len(commas) == 5:  # with fewer, the kernel has no arguments
        kernel = code[launch.end() : commas[0]].decode(errors="replace").strip()
        yield Edit(launch.start(), commas[0] + 1, re.sub(r"(?s)^(?:HIP_KERNEL_NAME)?\((.*)\)$", r"\1", kernel) + "<<<")
        yield Edit(commas[4], commas[4] + 1, ">>>(")
