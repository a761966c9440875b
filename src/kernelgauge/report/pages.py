"""A folder of `page/` as one HTML file that loads nothing else."""

import base64
import gzip
import hashlib
from collections.abc import Sequence
from importlib import resources

import jinja2
import msgspec
from markupsafe import Markup

from kernelgauge import __version__
from kernelgauge.task.recipe import describe_sizes


def render(
    folder: str, title: str, sections: dict[str, str], scripts: Sequence[str], data: object, **values: object
) -> str:
    """Each section is a template that gets the `values`, and a name for its link. The scripts get `data`."""
    style = "\n".join(_asset(each, "style.css") for each in ("common", folder))
    shared = [_asset("common", name) for name in ("parts.js", "address.js")]
    script = "\n".join([*shared, *(_asset(folder, name) for name in scripts)])
    # Gzipped, and in base64, where no character means anything to HTML.
    payload = base64.b64encode(gzip.compress(msgspec.json.encode(data), compresslevel=6, mtime=0)).decode()
    frame = _environment().get_template("common/frame.html")
    assets = {
        "style": Markup(style),
        "script": Markup(script),
        "style_hash": _hash(style),
        "script_hash": _hash(script),
    }
    return frame.render(
        values | assets, folder=folder, title=title, sections=sections, payload=payload, version=__version__
    )


def as_argument(path: str) -> str:
    """So that a command on the page doesn't take it for a flag."""
    return "./" * path.startswith("-") + path


def percent(share: float | None) -> str:
    """Never rounded to none or all."""
    if share is None:
        return "n/a"
    return f"{share:.0%}" if share in (0, 1) else "<0.1%" if share < 0.001 else f"{min(share, 0.999):.1%}"


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kernelgauge.report", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"n": "{:,}".format, "percent": percent, "band": _band, "short": _short}
    environment.filters["sizes"] = describe_sizes
    return environment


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


def _asset(folder: str, name: str) -> str:
    return (resources.files("kernelgauge.report") / "page" / folder / name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
