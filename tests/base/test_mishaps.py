"""A full disk, a cache that is damaged or can't be written, two commands at once, and Ctrl-C."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import COMMAND, GOOD, audit, cli_json, leaving_no_process

from kernelgauge.base import cache
from kernelgauge.run.store import RunWriter, load_run

COMPILE = """
from kernelgauge.base import cache
from kernelgauge.build import toolchain
def produce(folder):
    (folder / "a.cpp").write_text("char big[1 << 20] = {1};")
    toolchain.run_compiler("host", ["-pipe", "-c", "a.cpp"], folder)
cache.entry("kind", 1, produce)
"""


def on_a_small_disk(folder, *command, **options):
    """For this command alone, `folder` holds 150 kB. What it leaves there is copied to `folder`.left."""
    folder.mkdir()
    script = 'mount -t tmpfs -o size=150k small "$0" || exit 77; "$@"; status=$?; cp -r "$0" "$0.left"; exit $status'
    inside = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, folder]
    if subprocess.run(["sh", "-c", '"$@"', "sh", *inside, "true"], capture_output=True).returncode:
        pytest.skip("a small disk needs user namespaces")
    folder.with_suffix(".left").rmdir()
    return subprocess.run([*inside, *command], capture_output=True, text=True, **options)


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELGAUGE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entry_of(data, made):
    return cache.entry("kind", 1, lambda folder: made.append((folder / "file").write_bytes(data))) / "file"


def test_an_audit_that_fills_its_disk_says_so_and_resumes_to_the_same_results(small_run, tmp_path):
    arguments = "relu", "--sample", "4", "--device", "cpu"
    done = on_a_small_disk(tmp_path / "disk", *COMMAND, "audit", *arguments, "--out", tmp_path / "disk")
    assert (done.returncode, "disk is full" in done.stderr, "Traceback" in done.stderr) == (3, True, False)
    audit(*arguments, out=tmp_path / "disk.left")
    resumed, whole = (load_run(each).matrices[0] for each in (tmp_path / "disk.left", small_run))
    assert len(resumed.mutants) == 4
    assert all(each in whole.mutants for each in resumed.mutants) and resumed.cells.items() <= whole.cells.items()


def test_a_full_cache_is_never_the_sources_fault_and_keeps_no_half_entry(own_cache):
    done = on_a_small_disk(own_cache, sys.executable, "-c", COMPILE)
    assert "UnsupportedError: The disk that holds" in done.stderr
    assert not [each for each in own_cache.with_suffix(".left").rglob("*") if each.is_file()]


def test_a_full_disk_under_the_output_gets_one_message():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, "protocols"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n"), "No space left" in done.stderr) == (3, 1, True)


def test_a_cache_that_cannot_be_written_gets_a_stand_in(own_cache):
    own_cache.write_text("a file, under which not even root can write")
    assert entry_of(b"built", []).read_bytes() == b"built"
    assert cache.root() != own_cache


@pytest.mark.parametrize("size", [100, 5 * 2**20], ids=["small", "as large as a precompiled header"])
def test_a_damaged_entry_is_made_again_though_its_size_is_right(own_cache, size):
    made = []
    file = entry_of(b"x" * size, made)
    time.sleep(0.02)  # a file's times move in ticks
    file.write_bytes(bytes(size))
    assert entry_of(b"x" * size, made).read_bytes() == entry_of(b"y", made).read_bytes() == b"x" * size
    assert len(made) == 2


def test_many_that_want_one_entry_at_once_all_get_it_whole(own_cache):
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: entry_of(b"x" * 2**20, []).read_bytes(), range(32))) == {b"x" * 2**20}


def test_a_run_that_is_being_written_refuses_a_second_writer_and_can_be_read(own_run, small_run):
    with contextlib.closing(RunWriter(own_run)):
        assert "Another audit is writing" in audit("relu", out=own_run, code=2).stderr
        assert cli_json("score", own_run)["counts"] == cli_json("score", small_run)["counts"]


def opened_if_awaited(fifo):
    with contextlib.suppress(OSError):
        return open(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK), "w")


def test_ctrl_c_during_a_long_compile_leaves_no_process(tmp_path):
    hanging = tmp_path / "never ends.h"
    os.mkfifo(hanging)  # the compiler waits on it for ever
    solution = GOOD.replace("torch::Tensor rectify", f'#include \\"{hanging}\\"\\ntorch::Tensor rectify')
    (tmp_path / "solution.py").write_text(solution)
    # The pipe stays open until the processes have been looked for, or the compiler would end by itself.
    with (
        contextlib.ExitStack() as pipe,
        leaving_no_process(
            "check", "relu", tmp_path / "solution.py", "--allow-read", hanging, stderr=subprocess.PIPE
        ) as process,
    ):
        while not (writer := opened_if_awaited(hanging)):
            assert process.poll() is None
            time.sleep(0.05)
        pipe.enter_context(writer)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == 130
