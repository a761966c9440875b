"""A fault at one site, as a standalone solution."""

from kernelgauge.build.artifacts import Extension


def export_at_site(solution: str, site_name: str, faulty: Extension) -> str:
    """That site alone runs the faulty source. Other sites of the same kernel keep the correct one."""
    return (
        f"{solution}\n\n_FAULTY = {quoted(faulty.cuda)}\n\n"
        f"REPLACED[{site_name!r}] = _RUNTIME.load(_FAULTY, {faulty.cuda_flags!r})\n"
    )


def quoted(text: str) -> str:
    """As a Python literal that keeps its lines."""
    escaped = text.replace("\\", "\\\\").replace("\r", "\\r").replace('"""', '\\"\\"\\"')
    return repr(text) if text.endswith('"') or "\0" in text else f'"""{escaped}"""'
