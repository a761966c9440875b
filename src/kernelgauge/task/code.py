"""Python as its user named it: a solution, or a reference that is a function. Nothing here runs it."""

from msgspec import Struct


class Code(Struct, frozen=True, omit_defaults=True):
    source: str
    entry: str = ""  # what is called, such as `f` or `Op.apply`; by default, what the task's format calls
    path: str = ""  # its file, if the files beside it may be imported
    module: str = ""  # it is imported by this name, and has no source of its own
    replaced: tuple[tuple[str, str], ...] = ()  # modules, each with the source to import in place of its file

    @property
    def label(self) -> str:
        """For messages."""
        return self.module or self.path.rpartition("/")[2] or "The solution"


class Solution(Code, frozen=True, omit_defaults=True):
    """The code that is judged."""


def as_solution(given: str | Solution) -> Solution:
    """Stored files hold a solution that is only a file's text as that text."""
    return Solution(given) if isinstance(given, str) else given
