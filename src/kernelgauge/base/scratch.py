"""The one folder that this process may write in, if it is confined."""

from pathlib import Path

_folder: list[Path] = []


def folder() -> Path | None:
    return _folder[0] if _folder else None


def keep_to(path: Path) -> None:
    _folder[:] = [path]


def hint_for(error: BaseException) -> str:
    """A file that confinement hides looks absent, or forbidden."""
    is_refusal = _folder and isinstance(error, FileNotFoundError | PermissionError) and isinstance(error.filename, str)
    if not is_refusal or Path(getattr(error, "filename", "")).absolute().is_relative_to(_folder[0]):
        return ""
    return " (it is confined: it writes only in its current folder, and reads data only with --allow-read)"
