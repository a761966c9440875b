"""The cache keeps to its limit."""

import os
import time

import pytest

from kernelgauge.base import cache
from kernelgauge.base.errors import InputError

DAY_S = 86400


def put(kind, key, days_ago):
    folder = cache.entry(kind, key, lambda partial: (partial / "part").write_bytes(bytes(2**20)))
    os.utime(folder, (time.time() - days_ago * DAY_S,) * 2)
    return folder


def test_what_went_unused_for_longest_goes_first_and_nothing_that_may_be_in_use(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNELGAUGE_CACHE", str(tmp_path))
    oldest, used_again, old, lately = (put("cubin", key, days) for key, days in enumerate((9, 8, 2, 1)))
    header = put("header", 0, 30)
    assert cache.entry("cubin", 1, pytest.fail) == used_again

    def kept_under(mebibytes):
        monkeypatch.setenv("KERNELGAUGE_CACHE_GB", str(mebibytes / 1024))
        (tmp_path / "trimmed").rmdir()
        cache.keep_to_limit()
        return [each for each in (oldest, used_again, old, lately, header) if each.exists()]

    assert kept_under(2.5) == [used_again, lately, header]
    assert kept_under(0) == [used_again, header]
    assert (put("cubin", 0, 0) / "part").exists()


@pytest.mark.parametrize("limit", ["ten", "-1", "nan", "10 GB"])
def test_a_limit_that_is_no_size_is_refused(monkeypatch, limit):
    monkeypatch.setenv("KERNELGAUGE_CACHE_GB", limit)
    with pytest.raises(InputError, match="number of gigabytes"):
        cache.keep_to_limit()
