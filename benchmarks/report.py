"""Write the report of a made-up run, and time its opening in Chromium. Needs no GPU.

python benchmarks/report.py [MUTANTS]
"""

import contextlib
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
from pathlib import Path

from analysis import measure, write_run
from playwright.sync_api import sync_playwright

from kernelgauge.run.store import FILENAME

# Every diff its own, and of a real one's length: the page's worst case, since it stores equal ones once.
DISTINCT_DIFFS = """
UPDATE mutants SET facts = json_set(facts, '$.diff', replace(:diff, 'NAME', 'x' || lower(hex(randomblob(6)))))
"""
DIFF = (
    "- for (int i = tid; i < columns; i += blockDim.x) sum += NAME[row * columns + i];\n"
    "+ for (int i = tid; i <= columns; i += blockDim.x) sum += NAME[row * columns + i];"
)
NO_NETWORK = "--host-resolver-rules=MAP * ~NOTFOUND"
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"


def open_once(browser, file, words="rule-1"):
    """Seconds until the page is painted, and then until a search is."""
    with browser.new_context(offline=True) as context:
        page = context.new_page()
        started = time.perf_counter()
        page.goto(file.as_uri())
        page.wait_for_selector("body[data-ready] .card")
        page.evaluate(PAINTED)
        opened = time.perf_counter()
        page.get_by_label("Search").fill(words)
        page.evaluate(PAINTED)
        return opened - started, time.perf_counter() - opened


def main():
    mutants = int(sys.argv[1]) if sys.argv[1:] else 30_000
    with tempfile.TemporaryDirectory() as name:
        folder, file = Path(name), Path(name) / "report.html"
        write_run(folder, mutants)
        with contextlib.closing(sqlite3.connect(folder / FILENAME)) as database, database:
            database.execute(DISTINCT_DIFFS, {"diff": DIFF})
        measure("report", name, "--out", str(file))
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[NO_NETWORK])
            opening_s, search_s = map(
                statistics.median, zip(*(open_once(browser, file) for _ in range(3)), strict=True)
            )
        size = f"{mutants:,} mutants in a page of {file.stat().st_size / 2**20:.1f} MiB"
        print(f"{size}: it opens in {opening_s:.2f} s, and a search takes {search_s:.2f} s")


if __name__ == "__main__":
    main()
