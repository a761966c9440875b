"""What programs and stored files rely on, as data. `fixtures/released-0.1.json` is this, of release 0.1.0.

At a release, add a fixture with `python tests/released.py FILE`. Never write an old one again.
"""

import inspect
import json
import sys
import tempfile
import typing
from pathlib import Path

import typer.main
from support import GOOD_FILE, audit, cli_json

import kernelgauge
from kernelgauge import bundled, gym
from kernelgauge.cli.main import app
from kernelgauge.server.app import make_app

AUDITED = {
    "cuda": ["relu", "--solution", GOOD_FILE],
    "hip": ["row_sum", "--solution", bundled.SOLUTIONS / "hip/row_sum.py", "--sample", 5],
    "triton": ["softmax", "--solution", bundled.SOLUTIONS / "triton/softmax.py", "--sample", 4],
    "grafted": ["l2_normalize", "--sample", 5],
}


def api():
    """Each callable's parameters, in order, and each result's fields."""
    found = {}
    for module in (kernelgauge, gym):
        for name in module.__all__:
            value = getattr(module, name)
            if hasattr(value, "__struct_fields__"):
                found[name] = [[field, "field", "none"] for field in value.__struct_fields__]
            elif isinstance(value, type) and issubclass(value, Exception):
                found[name] = [[base.__name__, "base", "none"] for base in value.__mro__]
            else:
                found[name] = [
                    [each.name, each.kind.name, "none" if each.default is each.empty else repr(each.default)]
                    for each in inspect.signature(value).parameters.values()
                ]
    return found


def commands():
    return {
        name: {
            each.opts[0] if each.param_type_name == "option" else f"argument {place}": {
                "required": each.required,
                "default": str(each.default),
                "choices": sorted(_choices(typing.get_type_hints(command.callback)[each.name])),
            }
            for place, each in enumerate(sorted(command.params, key=lambda each: each.param_type_name))
        }
        for name, command in typer.main.get_command(app).commands.items()
    }


def _choices(hint):
    return [hint] if isinstance(hint, str) else [word for each in typing.get_args(hint) for word in _choices(each)]


def routes():
    paths = make_app(None, None, Path(), "")._app.openapi()["paths"]
    return sorted(f"{method.upper()} {path}" for path, methods in paths.items() for method in methods)


def mutants(kind, folder):
    audit(*AUDITED[kind], out=folder)
    return {each["id"]: [each["rule"], each["status"]] for each in cli_json("mutants", folder)}


def scores(run):
    found = cli_json("score", run)
    figures = ("witnessed", "missed", "undecided")
    return {
        "keys": sorted(found),
        "counts": found["counts"],
        "protocols": {name: {key: each[key] for key in figures} for name, each in found["protocols"].items()},
    }


def verdicts(outcomes):
    return {each["name"]: sorted(set(each["verdicts"])) for each in outcomes if each["verdicts"]}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as runs:
        release = {
            "api": api(),
            "commands": commands(),
            "routes": routes(),
            "mutants": {kind: mutants(kind, Path(runs, kind)) for kind in AUDITED},
            "scores": {run: scores(run) for run in ("@kernelbench", "@networks")},
            "verdicts": verdicts(cli_json("cheats", "--rollouts", 2, "--device", "cpu")),
        }
    Path(sys.argv[1]).write_text(json.dumps(release, indent=1) + "\n")
