"""Python as its user named it: a solution, or a reference that is a function. Nothing here runs it."""

from msgspec import Struct

Files = tuple[tuple[str, str], ...]  # each a relative path, and its text


class Code(Struct, frozen=True, omit_defaults=True):
    source: str
    entry: str = ""  # what is called, such as `f` or `Op.apply`; by default, what the task's format calls
    path: str = ""  # its file, if the files beside it may be imported
    module: str = ""  # it is imported by this name, and has no source of its own
    replaced: tuple[tuple[str, str], ...] = ()  # modules, each with the source to import in place of its file
    files: Files = ()  # with these it needs no folder of the user's, and `path` is its place among them
    stamp: str = ""  # of the files beside it that it imports, so that it is another once they are edited

    @property
    def label(self) -> str:
        """For messages."""
        return self.module or self.path.rpartition("/")[2] or "The solution"


class Solution(Code, frozen=True, omit_defaults=True):
    """The code that is judged."""

    takes_outputs: bool | None = None  # it fills buffers that follow its inputs; by default, as its signature shows

    @property
    def text(self) -> str:
        """All of it, in whichever file and language."""
        return "\n".join([self.source, *(text for _, text in self.files)])


def as_solution(given: str | Solution) -> Solution:
    """Stored files hold a solution that is only a file's text as that text."""
    return Solution(given) if isinstance(given, str) else given
