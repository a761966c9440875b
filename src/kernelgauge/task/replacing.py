"""Import modules from other source than their files hold. An exported mutant has a copy of this."""

import importlib.machinery
import linecache
from collections.abc import Mapping
from typing import Any


class ReplacingFinder:
    """For `sys.meta_path`."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = sources
        self.files: list[str] = []

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec = importlib.machinery.PathFinder.find_spec(name, path) if name in self._sources else None
        if spec and spec.origin:
            source, file = self._sources[name], spec.origin

            class Loader(importlib.machinery.SourceFileLoader):
                def get_code(self, fullname: str | None) -> Any:
                    return compile(source, file, "exec", dont_inherit=True)

            spec.loader = Loader(name, file)
            linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)  # Triton reads it there
            self.files.append(file)
        return spec
