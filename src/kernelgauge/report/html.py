"""The report as one HTML file that loads nothing else."""

import base64
import hashlib
import math
from importlib import resources

import jinja2
from markupsafe import Markup

from kernelgauge import __version__
from kernelgauge.analysis.blind_band import blind_bands
from kernelgauge.analysis.cover import cover_run
from kernelgauge.analysis.scores import score_run
from kernelgauge.report import charts
from kernelgauge.report.findings import WHY_MISSED, Findings
from kernelgauge.report.payload import payload_of
from kernelgauge.task.recipe import describe_sizes

_BUDGET = 5
_SCRIPTS = ("faults.js", "survivors.js", "matrix.js", "start.js")


def as_html(findings: Findings, run_name: str) -> str:
    """`run_name` is the run's folder, as the commands on the page should give it."""
    run, protocol, pool = findings.run, findings.protocols[0], (findings.witness, findings.contract)
    score, bands = score_run(run, findings.protocols, *pool), blind_bands(run, protocol)
    style, script = _asset("style.css"), "\n".join(map(_asset, _SCRIPTS))
    page = _environment().get_template("report.html")
    return page.render(
        findings=findings,
        protocol=protocol,
        score=score,
        own=score.protocols[protocol.name],
        ranked=[protocol, *sorted(findings.protocols[1:], key=lambda each: -score.protocols[each.name].missed)],
        commands=score.checkers,
        packed=[each.withheld for each in run.subjects if each.withheld],
        unfinished=[each.name for each in run.matrices if not each.audited.admitted and not each.audited.refusal],
        cover=cover_run(run, _BUDGET, *pool)[0],
        bands=sorted(bands, key=lambda each: -(math.inf if each.band is None else each.band)),
        reasons=WHY_MISSED,
        charts=charts,
        run_name=run_name,
        version=__version__,
        payload=payload_of(findings, run_name),
        style=Markup(style),
        script=Markup(script),
        style_hash=_hash(style),
        script_hash=_hash(script),
    )


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kernelgauge.report", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"n": "{:,}".format, "percent": _percent, "band": _band, "short": _short}
    environment.filters["sizes"] = describe_sizes
    return environment


def _percent(share: float | None) -> str:
    """Never rounded to none or all."""
    if share is None:
        return "n/a"
    return f"{share:.0%}" if share in (0, 1) else "<0.1%" if share < 0.001 else f"{min(share, 0.999):.1%}"


def _band(error: float | None) -> str:
    if error is None:
        return "any"
    rounded = float(f"{error:.2g}")
    return f"{rounded * 100:g}%" if rounded < 10 else _short(rounded) + "\N{MULTIPLICATION SIGN}"


def _short(number: float) -> str:
    if not 1 <= number < 1e12:
        return f"{number:.2g}"
    unit, suffix = next(each for each in ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, "")) if number >= each[0])
    return f"{number / unit:.3g}{suffix}"


def _asset(name: str) -> str:
    return (resources.files("kernelgauge.report") / "page" / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
