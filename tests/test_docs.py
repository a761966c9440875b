import re
import shlex
import shutil
from pathlib import Path

import pytest
import rules_page
from support import cli

ROOT = Path(__file__).parent.parent


def test_the_rules_page_is_the_catalogue():
    assert rules_page.PAGE.read_text() == rules_page.render()


@pytest.fixture(scope="module")
def folder(tmp_path_factory, small_run):
    """Pages that audit the same problems resume one run."""
    folder = tmp_path_factory.mktemp("manual")
    (folder / "src").symlink_to(ROOT / "src")
    shutil.copytree(small_run, folder / "runs" / "small")
    return folder


@pytest.mark.parametrize("page", ["audit.md", "check.md", "report.md", "scoring.md"])
def test_the_manuals_commands_run(page, folder):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    commands = [shlex.split(line)[1:] for block in blocks for line in block.splitlines()]
    assert commands
    for command in commands:
        assert cli(*command, *(["--device", "cpu"] if command[0] == "audit" else []), cwd=folder).stdout
