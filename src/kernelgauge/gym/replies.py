"""Take the code from a model's whole reply."""

import re
import textwrap
from collections.abc import Iterator

from kernelgauge.base.files import clean

_FENCE = re.compile(r"(`{3,})")
_DEFINES = re.compile(r"^[ \t]{0,16}(class[ \t]+ModelNew\b|ModelNew[ \t]*=)", re.MULTILINE)
_OPENS = re.compile(r"<(?:think|thinking|reasoning)>|\[THINK\]")
_CLOSES = re.compile(r"</(?:think|thinking|reasoning)>|\[/THINK\]")
_PYTHON = ("", "python", "python3", "py")


def code_of(reply: str, *, opens_in_reasoning: bool = False) -> str:
    """The last fenced block that defines ModelNew, or else the last in Python. Empty if there is no code.

    Drafts in a reasoning block are no answer, whether or not the block was ever closed.
    """
    *reasoning, rest = _CLOSES.split(clean(reply))
    answer = "" if opens_in_reasoning and not reasoning else _OPENS.split(rest)[0]
    blocks = list(_blocks(answer))
    candidates = [code for _, code in blocks if _DEFINES.search(code)]
    if not candidates and _DEFINES.search(answer):
        return answer
    candidates = candidates or [code for tag, code in blocks if tag in _PYTHON and code.strip()]
    return candidates[-1] if candidates else ""


def _blocks(text: str) -> Iterator[tuple[str, str]]:
    """A block that the token limit cut short runs to the end."""
    lines = iter(text.split("\n"))
    for line in lines:
        parts = _FENCE.split(line)
        if len(parts) % 4 != 3:  # no fence, or pairs that are part of a sentence
            continue
        fence, words, inside = parts[-2], parts[-1].split(), []
        if parts[0].strip() and len(words) != 1:  # small models open one at the end of a sentence
            continue
        for each in lines:
            if each.strip().startswith(fence) and not each.strip().strip("`"):
                break
            inside.append(each + "\n")
        code = "".join(inside)
        yield "".join(words[:1]).lower(), textwrap.dedent(code) if line[0].isspace() else code


def ends_in_reasoning(prompt: object) -> bool:
    """Some chat templates open the block themselves, so that a reply only closes it."""
    return isinstance(prompt, str) and any(not prompt[found.end() :].strip() for found in _OPENS.finditer(prompt))
