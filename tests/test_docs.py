import re
import shlex
from pathlib import Path

import pytest
import rules_page
from support import cli

ROOT = Path(__file__).parent.parent


def test_the_rules_page_is_the_catalogue():
    assert rules_page.PAGE.read_text() == rules_page.render()


@pytest.mark.parametrize("page", ["audit.md", "check.md"])
def test_the_manuals_commands_run(page, tmp_path):
    (tmp_path / "src").symlink_to(ROOT / "src")
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    commands = [shlex.split(line)[1:] for block in blocks for line in block.splitlines()]
    assert commands
    for command in commands:
        assert cli(*command, cwd=tmp_path).stdout
