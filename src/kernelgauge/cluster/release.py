"""Which kernelgauge a machine has. The same results need the same code, which a version alone does not promise."""

from collections.abc import Callable


def release_finder() -> Callable[[], str]:
    """A closure travels by value, and so runs on a node that has another kernelgauge, or none."""

    def find() -> str:
        import hashlib
        import pathlib

        try:
            import kernelgauge
        except ImportError:
            return "no kernelgauge"
        files = sorted(pathlib.Path(kernelgauge.__file__).parent.rglob("*"))
        sources = [each.read_bytes() for each in files if each.suffix in (".py", ".h", ".cpp", ".cu", ".toml")]
        return f"kernelgauge {kernelgauge.__version__} (sources {hashlib.sha256(b''.join(sources)).hexdigest()[:8]})"

    return find
