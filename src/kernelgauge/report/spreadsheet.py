"""A row for each mutant, as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence

from kernelgauge.report.findings import Findings

_COLUMNS = ("id", "problem", "rule", "second_rule", "family", "status", "line", "layer", "kernel", "diff", "detail")


def as_csv(findings: Findings) -> str:
    by_checker = [f"{name} {part}" for name in findings.names for part in ("outcome", "reason")]
    rows: list[Sequence[object]] = [[*_COLUMNS, "witness_input", "witness_failure", *by_checker]]
    for key, row in findings.rows.items():
        witness = (row.witness.input, row.witness.failure) if row.witness else (None, None)
        verdicts = [part for verdict in findings.verdicts.get(key, ()) for part in verdict] or [None] * len(by_checker)
        rows.append([*(getattr(row, name) for name in _COLUMNS), *witness, *verdicts])
    return csv_of(rows)


def csv_of(rows: Iterable[Sequence[object]]) -> str:
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)  # some spreadsheets also split at a bare semicolon
    writer.writerows(map(_as_text, row) for row in rows)
    return out.getvalue()


def _as_text(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from reading a formula."""
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\0", "\ufffd")
    return f"'{cell}" if cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@")) else cell
