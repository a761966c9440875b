"""What a stranger installs."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from support import cli

import kernelgauge

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    files = (path for path in (ROOT / "src/kernelgauge").rglob("*") if path.is_file() and path.suffix != ".pyc")
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {str(path.relative_to(ROOT / "src")) for path in files}
    assert f"-{kernelgauge.__version__}-" in wheel


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "kernelgauge", "--help"], capture_output=True, text=True
    )
    assert "audit" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not {"torch", "triton", "numpy", "tree_sitter"} & imported


def test_the_command_says_its_version():
    assert cli("--version").stdout == f"kernelgauge {kernelgauge.__version__}\n"


@pytest.mark.parametrize(
    ("missing", "use", "extra"),
    [
        ("fastapi", "sys.argv[1:] = ['serve']; from kernelgauge.cli.main import main; main()", "serve"),
        ("gymnasium", "from kernelgauge.gym import KernelEnv", "gym"),
    ],
)
def test_a_missing_extra_says_what_to_install(missing, use, extra):
    code = f"import sys; sys.modules[{missing!r}] = None; {use}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=120)
    assert f"pip install 'kernelgauge[{extra}]'" in done.stderr


def test_a_name_that_the_terminal_cannot_show_loses_no_output(tmp_path):
    rules = (ROOT / "tests/fixtures/format-1.rules.toml").read_text().replace("a maximum", "é")
    (tmp_path / "rules.toml").write_text(rules)
    done = cli("rules", "--rules", tmp_path / "rules.toml", env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert "\\xe9 keeps" in done.stdout
