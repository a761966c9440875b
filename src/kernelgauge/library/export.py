"""A fault at one site, as a standalone solution."""

from kernelgauge.library.sites import Site


def export_at_site(solution: str, site: Site, faulty_cuda: str) -> str:
    """That site alone runs the faulty source. Other sites of the same kernel keep the correct one."""
    return (
        f"{solution}\n\n_FAULTY = {quoted(faulty_cuda)}\n\n"
        f"REPLACED[{site.name!r}] = _RUNTIME.load(_FAULTY, {site.extension.cuda_flags!r})\n"
    )


def quoted(text: str) -> str:
    """As a Python literal that keeps its lines."""
    escaped = text.replace("\\", "\\\\").replace("\r", "\\r").replace('"""', '\\"\\"\\"')
    return repr(text) if text.endswith('"') or "\0" in text else f'"""{escaped}"""'
