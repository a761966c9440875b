"""A run's figures, as the Markdown tables of docs/results.md, and the README's picture. Needs no GPU.

python benchmarks/figures.py RUN [--only PREFIX]... [--svg FILE] [--ladder FILE]
python benchmarks/figures.py RUN --networks
"""

import argparse
import gc
import math
import statistics
import sys
from pathlib import Path
from xml.sax.saxutils import escape

from msgspec.structs import replace

from kernelgauge.analysis.blind_band import blind_bands
from kernelgauge.analysis.cover import cover_run
from kernelgauge.analysis.faults import DEPTHS
from kernelgauge.analysis.idioms import IDIOMS, OTHER, idiom_of
from kernelgauge.analysis.outcomes import scorable
from kernelgauge.analysis.scores import score_run
from kernelgauge.base.cache import digest
from kernelgauge.base.errors import KernelgaugeError
from kernelgauge.base.files import write_text
from kernelgauge.ladder.records import load_ladder
from kernelgauge.ladder.results import score_ladder
from kernelgauge.mutate.catalogue import FAMILIES
from kernelgauge.run.opening import open_run
from kernelgauge.trials.protocols import find_protocol, kernelbench_protocols

OFFICIAL, VERIFIED = "kernelbench-v0.1", "kernelbench-verified"  # the study's check, and the one that it splits
BUDGETS = (1, 2, 3, 5)
DESIGNED_ON = 51  # the first problems in the study's order, whose faults shaped the graded inputs


class Figures:
    """The contract is `general` unless a table says otherwise."""

    def __init__(self, run):
        self.run = run
        protocols, base = scorable(run, "general"), find_protocol(OFFICIAL)
        self.scores = {each: score_run(run, protocols, each, "general", against=base) for each in ("measured", "paper")}
        self.protocols = self.scores["measured"].protocols

    def tables(self):
        """Markdown, by title."""
        return {
            "The pipeline": self.pipeline(),
            "Misses and false rejects": self.checkers(),
            "Misses by family": self.families(),
            "KernelBench-Verified's gain": self.gain(),
            "Blind band and ceiling": self.bands(),
            "The budget curve": self.budgets(),
            "Faults that the study could not express": self.idioms(),
        }

    def network_tables(self):
        """A check that rejects the correct kernels outright says nothing about their faults, so those are left out."""
        rejected = self.protocols[OFFICIAL].always_rejected
        return {
            "The networks' pipeline": self.pipeline(),
            "Misses in networks": self.where_it_passes(),
            "Survival by depth": Figures(without(self.run, rejected)).depths(),
        }

    def where_it_passes(self):
        rows = []
        for protocol in kernelbench_protocols():
            every = self.protocols[protocol.name]
            run = without(self.run, every.always_rejected)
            own, paper = (score_run(run, [protocol], each, "general").protocols[protocol.name] for each in self.scores)
            false_rejects = f"{every.false_rejects} of {every.inputs_tried}"
            rows.append(
                (f"`{protocol.name}`", false_rejects, len(run.matrices), own.witnessed, missed(own), missed(paper))
            )
        headers = ["False rejects", "Networks that it can pass", "Their faults", "Missed", "`--witness paper`"]
        return table(["Protocol", *headers], rows)

    def ladder(self, path):
        ladder = load_ladder(path)
        matrices = [each for each in self.run.matrices if each.name in ladder.climbs]
        result = score_ladder(ladder, matrices, self.run.setting)
        rows = [
            (
                each.knowledge.capitalize(),
                f"{percent(each.rate)} ({span(each.interval)})",
                percent(each.not_shown.rate),
                each.undecided,
                each.valid_inputs,
            )
            for each in result.rungs
        ]
        first = result.rungs[0]
        unseen = f"Of the {first.not_shown.survivors} whose diff was not shown"
        valid = f"Valid inputs, of {result.inputs * len(result.problems)}"
        return table(["Rung", f"Killed, of {first.survivors}", unseen, "Undecided", valid], rows)

    def pipeline(self):
        problems = sum(each.admitted for each in self.run.subjects)
        measured, paper = self.scores.values()
        rows = [
            (name, problems, *counts.values(), by_paper["witnessed"])
            for name, counts, by_paper in (
                ("At one place", measured.counts, paper.counts),
                ("At two", measured.pair_counts, paper.pair_counts),
            )
        ]
        statuses = [each.replace("_", " ").capitalize() for each in measured.counts]
        return table(["", "Problems", *statuses, "Witnessed at 1e-2"], rows)

    def checkers(self):
        rows = [
            (
                f"`{name}`",
                missed(each),
                span(each.grouped_interval),
                missed(each.pools["paper/general"]),
                missed(each.pools["measured/fixed"]),
                each.undecided,
                f"{each.false_rejects:,} of {each.inputs_tried:,} ({span(each.false_reject_interval)})",
            )
            for name, each in self.protocols.items()
        ]
        pools = ["`--witness paper`", "`--contract fixed`"]
        return table(["Protocol", "Missed", "By kernel, rule and place", *pools, "Undecided", "False rejects"], rows)

    def families(self):
        return self._sliced(FAMILIES, lambda score: [score.families[each] for each in FAMILIES])

    def idioms(self):
        names = [*IDIOMS[:-1], "two places", "all others"]
        return self._sliced(
            names, lambda score: [*(score.idioms[each] for each in IDIOMS[:-1]), score.pairs, score.idioms[OTHER]]
        )

    def _sliced(self, names, tallies_of):
        rows = [(f"`{name}`", *map(missed, tallies_of(each))) for name, each in self.protocols.items()]
        sizes = [each.witnessed for each in tallies_of(next(iter(self.protocols.values())))]
        return table(["Missed by", *map(str.capitalize, names)], [("Witnessed", *sizes), *rows])

    def gain(self):
        """The study adds the inputs first, so its gain from tolerance is the last column but one."""
        rows = []
        for witness, score in self.scores.items():
            if VERIFIED in score.protocols and (gain := score.protocols[VERIFIED].gain).decided:
                caught = [share(gain.caught_by_base + each, gain.decided) for each in (0, gain.total)]
                parts = gain.inputs, gain.tolerance, gain.overlap, gain.total - gain.inputs
                points = [f"{100 * each / gain.decided:+.1f}" for each in parts]
                rows.append((f"`{witness}`", gain.decided, *caught, *points, gain.undecided))
        parts = ["Inputs alone", "Tolerance alone", "Overlap", "Tolerance after inputs"]
        return table(["Witness", "Faults", "Caught by v0.1", "By Verified", *parts, "Undecided"], rows)

    def bands(self):
        rows = []
        for protocol in kernelbench_protocols():
            if found := blind_bands(self.run, protocol):
                widths = [math.inf if each.band is None else each.band for each in found]
                widest = max((each for each in found if each.band), key=lambda each: each.band, default=None)
                ceilings = [each.ceiling for each in found if each.ceiling]
                rows.append(
                    (
                        f"`{protocol.name}`",
                        number(statistics.median(widths)),
                        f"{number(widest.band)}, {widest.problem}" if widest else "-",
                        f"{sum(each >= 1 for each in widths)} of {len(found)}",
                        f"{len(ceilings)} of {sum(each.highest_scale is not None for each in found)}",
                        number(statistics.median_low(ceilings)) if ceilings else "-",
                    )
                )
        return table(["Protocol", "Median band", "Widest", "Zeros pass", "A ceiling was met", "Its median"], rows)

    def budgets(self):
        pools = [
            ("`paper`, the study's kinds of fault", without_idioms(self.run), "paper", "general"),
            ("`paper`", self.run, "paper", "general"),
            ("`paper`, on later problems", later_problems(self.run), "paper", "general"),
            ("`paper`, `fixed`", self.run, "paper", "fixed"),
            ("`measured`", self.run, "measured", "general"),
        ]
        rows = []
        for name, run, witness, contract in pools:
            cover = cover_run(run, max(BUDGETS), witness, contract)[0]
            label = f"{name}: {cover.witnessed:,}{', a lower bound' * cover.lower_bound}"
            for each in (each for each in cover.budgets if each.inputs in BUDGETS):
                chosen = each.detected, each.detected_held_out, each.detected_held_out_grouped
                shares = map(percent, (*chosen, each.greedy, each.greedy_held_out))
                rows.append((label * (each.inputs == BUDGETS[0]), each.inputs, *shares))
        held_out = ["Held out", "Held out by kernel, rule and place"]
        return table(["Pool", "Inputs", "Exact", *held_out, "Greedy", "Greedy, held out"], rows)

    def depths(self):
        """The study's survival is of all distinct mutants, so one with no witness survives too."""
        paper = self.scores["paper"]
        official = [
            (paper.protocols[OFFICIAL].depths[depth], unwitnessed)
            for depth, unwitnessed in paper.unwitnessed_by_depth.items()
        ]
        rows = [
            ("Distinct mutants that don't crash", *(each.witnessed + rest for each, rest in official)),
            (f"Surviving `{OFFICIAL}`", *(share(e.missed + rest, e.witnessed + rest) for e, rest in official)),
            ("Witnessed", *(each.witnessed for each in self.protocols[OFFICIAL].depths.values())),
            (f"Missed by `{OFFICIAL}`", *map(missed, self.protocols[OFFICIAL].depths.values())),
        ]
        return table(["Depth", *DEPTHS], rows)

    def picture(self):
        """An SVG of each protocol's miss rate and interval, on its own white ground so that any theme shows it."""
        score = self.scores["measured"]
        ranked = sorted((e for e in self.protocols.items() if e[1].witnessed), key=lambda each: -each[1].miss_rate)
        left, width, top, pitch = 210, 405, 56, 24
        end = math.ceil(max((each.interval[1] for _, each in ranked), default=1) * 10)  # in tenths
        bottom = top + pitch * len(ranked)

        def x(rate):
            return round(left + width * rate * 10 / end, 1)

        where = "the emulator" if score.emulated else escape(score.device)
        title = f"Share of {score.counts['witnessed']:,} proven faults that each checker misses"
        marks = [
            f'<rect width="640" height="{bottom + 28}" rx="6" fill="#fff"/>',
            f'<text x="14" y="24" font-size="15" font-weight="bold">{title}</text>',
            f'<text x="14" y="42" fill="#555">On {where}, with 95% intervals. Shorter is better.</text>',
        ]
        for tenth in range(0, end + 1, 1 + (end > 6)):
            marks.append(f'<path d="M{x(tenth / 10)} {top}V{bottom}" stroke="#ddd"/>')
            marks.append(f'<text x="{x(tenth / 10)}" y="{bottom + 16}" text-anchor="middle">{tenth * 10}%</text>')
        for row, (name, each) in enumerate(ranked):
            y, (low, high) = top + pitch * row + pitch // 2, map(x, each.interval)
            rate = "&#8805; " * bool(each.undecided) + percent(each.miss_rate)
            marks += [
                f'<text x="14" y="{y + 4}">{escape(name)}</text>',
                f'<text x="{left - 8}" y="{y + 4}" text-anchor="end" font-weight="bold">{rate}</text>',
                f'<path d="M{left} {y}H{x(each.miss_rate)}" stroke="#e8926b" stroke-width="14"/>',
                f'<path d="M{low} {y - 4}v8m0 -4H{high}m0 -4v8" stroke="#222" fill="none"/>',
            ]
        head = f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{bottom + 28}" role="img"'
        font = f'viewBox="0 0 640 {bottom + 28}" font-family="sans-serif" font-size="12" fill="#222"'
        return "\n".join([f"{head} {font}>", f"<title>{title}</title>", *marks, "</svg>\n"])


def without(run, names):
    return replace(run, matrices=[each for each in run.matrices if each.name not in names])


def without_idioms(run):
    def plain(matrix):
        return [each for each in matrix.mutants if idiom_of(each.mutation.rule) == OTHER]

    return replace(run, matrices=[replace(each, mutants=plain(each)) for each in run.matrices])


def later_problems(run):
    return replace(run, matrices=sorted(run.matrices, key=lambda each: digest(each.name.encode()))[DESIGNED_ON:])


def table(headers, rows):
    def line(cells):
        words = (f"{each:,}" if isinstance(each, int) else each.replace("|", "\\|") for each in cells)
        return f"| {' | '.join(words)} |".replace("|  ", "| ")

    return "\n".join([line(headers), "|---" * len(headers) + "|", *map(line, rows)])


def missed(tally):
    return f"{share(tally.missed, tally.witnessed)} ({span(tally.interval)})" if tally.witnessed else "-"


def share(count, total):
    return percent(count / total if total else None)


def percent(rate):
    """Never rounded to none or all."""
    if rate is None:
        return "-"
    return "<0.1%" if 0 < rate < 0.0005 else ">99.9%" if 0.9995 <= rate < 1 else f"{rate:.1%}"


def span(interval):
    return f"{100 * interval[0]:.1f} to {100 * interval[1]:.1f}" if interval else "-"


def number(value):
    return f"{float(f'{value:.2g}'):,.10g}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="A folder, a packed file, @kernelbench or @networks.")
    parser.add_argument("--only", action="append", default=[], metavar="PREFIX", help="Such as level1/.")
    parser.add_argument("--svg", type=Path, metavar="FILE", help="Also draw the miss rates.")
    parser.add_argument("--ladder", type=Path, metavar="FILE", help="Also score these answers, from the run's cells.")
    parser.add_argument("--networks", action="store_true", help="Print the tables for level 3 instead.")
    arguments = parser.parse_args()
    gc.disable()  # a run has no cycles
    try:
        figures = Figures(open_run(arguments.run, arguments.only).whole())
        tables = figures.network_tables() if arguments.networks else figures.tables()
        if arguments.ladder:
            tables["The knowledge ladder"] = figures.ladder(arguments.ladder)
        if arguments.svg:
            write_text(arguments.svg, figures.picture())
    except KernelgaugeError as error:
        sys.exit(str(error))
    score = figures.scores["measured"]
    print(f"On {'the emulator' if score.emulated else score.device}, with {score.pending:,} mutants still to judge.")
    for title, markdown in tables.items():
        print(f"\n### {title}\n\n{markdown}")


if __name__ == "__main__":
    main()
