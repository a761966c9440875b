"""Lists of solutions."""

import json
import signal
import subprocess
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    GOOD,
    GOOD_FILE,
    RELU_FILE,
    cli,
    leaving_no_process,
)

import kernelgauge
from kernelgauge.service.lists import read_rows


@pytest.mark.parametrize(
    "text",
    [
        "problem,solution\na b.py,é.py\n",
        '\ufeffMy runs\r\n\r\nnote; Solution ;Problem\r\n"x;y";é.py;"a b.py"\r\n;;\r\n',
        "problem\tsolution\n.\\a b.py\té.py",
        '\n{"problem": "a b.py", "solution": "é.py", "label": 1}\n\n',
        '```json\n# mine\n[{"problem": "a b.py",\n "solution": "é.py"}]\n```',
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    for name, content in (("a b.py", ""), ("é.py", ""), ("list", text)):
        (tmp_path / name).write_bytes(content.encode())
    assert [(row.problem.name, row.solution.name) for row in read_rows(tmp_path / "list", None)] == [("a b.py", "é.py")]


@given(st.text('problem,solution{}":;\n\t\0x'), st.sampled_from(["", "problem,solution\n"]))
def test_a_bad_list_gets_a_message(tmp_path_factory, text, header):
    path = tmp_path_factory.getbasetemp() / "list.csv"
    path.write_text(header + text)
    with pytest.raises(kernelgauge.InputError):
        read_rows(path, None)


def test_a_killed_batch_resumes_without_judging_a_row_again(tmp_path):
    (tmp_path / "slow.py").write_text("import time; time.sleep(2)\n" + GOOD)
    (tmp_path / "broken.py").write_text("raise ValueError('no')")
    rows = [(RELU_FILE, GOOD_FILE), (RELU_FILE, "slow.py"), ("broken.py", GOOD_FILE)]
    (tmp_path / "list.csv").write_text("problem,solution\n" + "".join(f"{a},{b}\n" for a, b in rows))
    arguments = ["check", "--batch", str(tmp_path / "list.csv"), "--json", "--jobs", "1"]
    with leaving_no_process(*arguments, stdout=subprocess.PIPE) as process:
        first = json.loads(process.stdout.readline())
        time.sleep(0.2)
        process.send_signal(signal.SIGKILL)
    done = cli(*arguments)
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert [each["verdict"] for each in results] == ["pass", "pass", "inconclusive"]
    assert results[0] == first
    assert "fast_0 66.7%" in done.stderr and "as in `evaluate`: fast_0 50.0%" in done.stderr
