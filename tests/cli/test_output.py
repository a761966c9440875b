import threading

from kernelgauge.cli import output


def test_a_log_hears_from_work_that_has_no_steps_until_it_ends(monkeypatch):
    lines, heard = [], threading.Event()
    monkeypatch.setattr(output, "_LONGEST_SILENCE_S", 0.01)
    monkeypatch.setattr(output, "aside", lambda line: (lines.append(line), heard.set()))
    before = set(threading.enumerate())
    with output.waiting("Checking."):
        assert heard.wait(60)
        (reminder,) = set(threading.enumerate()) - before
    reminder.join(60)
    assert not reminder.is_alive()
    assert lines[0].endswith(" s  Checking.")
