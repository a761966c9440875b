"""What release 0.1.0 offered still works. Its stored files are in test_formats, and its verdicts in test_check."""

import gzip
import sqlite3

import msgspec
import pytest
import released
from support import FIXTURES, RELEASED

from kernelgauge.server.store import digest_of
from kernelgauge.service.checker import Submission

# Their default is now the format's own, which for a KernelBench file is the same as it was.
BY_FORMAT = {("check", "contract"), ("check", "--contract")}


@pytest.mark.parametrize("name", RELEASED["api"])
def test_a_public_name_keeps_its_arguments_and_fields(name):
    now = {each[0]: each for each in released.api()[name]}
    for argument, kind, default in RELEASED["api"][name]:
        assert now[argument][1] == kind
        assert now[argument][2] == default or (name, argument) in BY_FORMAT
    was = [each[0] for each in RELEASED["api"][name] if each[1] == "POSITIONAL_OR_KEYWORD"]
    assert list(now)[: len(was)] == was
    added = [each for each in now.values() if each[0] not in [old[0] for old in RELEASED["api"][name]]]
    assert all(default != "none" or kind in ("field", "base") for _, kind, default in added)


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_keeps_its_flags_and_their_defaults(name):
    now = released.commands()[name]
    for flag, was in RELEASED["commands"][name].items():
        assert set(now[flag]["choices"]) >= set(was["choices"])
        assert now[flag]["default"] == was["default"] or (name, flag) in BY_FORMAT
    required = {flag for flag, was in RELEASED["commands"][name].items() if was["required"]}
    assert {flag for flag, each in now.items() if each["required"]} <= required


def test_the_server_keeps_its_routes():
    assert set(released.routes()) >= set(RELEASED["routes"])


@pytest.mark.parametrize("kind", RELEASED["mutants"])
def test_mutants_keep_their_ids_and_statuses(kind, tmp_path):
    assert released.mutants(kind, tmp_path) == RELEASED["mutants"][kind]


@pytest.mark.parametrize("run", RELEASED["scores"])
def test_a_shipped_run_keeps_its_figures(run):
    now, was = released.scores(run), RELEASED["scores"][run]
    assert set(now["keys"]) >= set(was["keys"])
    assert now["counts"] == was["counts"]
    assert {name: now["protocols"][name] for name in was["protocols"]} == was["protocols"]


def test_a_stored_job_is_still_known_by_its_digest(tmp_path):
    """Or a client that repeats its request after an upgrade would be told that its id is taken."""
    (tmp_path / "jobs").write_bytes(gzip.decompress((FIXTURES / "jobs-format-1.sqlite.gz").read_bytes()))
    rows = sqlite3.connect(tmp_path / "jobs").execute("SELECT digest, submission FROM jobs WHERE submission NOT NULL")
    ((digest, submission),) = rows
    assert digest_of(msgspec.json.decode(submission, type=Submission)) == digest
