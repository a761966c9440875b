"""A ladder, from a run to a result. Each step stores what it learns, and skips what is stored."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from kernelgauge.analysis.faults import find_faults, judge, within
from kernelgauge.audit.progress import Progress
from kernelgauge.base.cache import digest
from kernelgauge.base.errors import InputError, NoAnswerError, UnsupportedError
from kernelgauge.devices.choice import DeviceKind, DeviceName, choose_device
from kernelgauge.ladder import records
from kernelgauge.ladder.answers import read_answer
from kernelgauge.ladder.asking import ByEndpoint, ByFiles, Question
from kernelgauge.ladder.prompts import write_prompt
from kernelgauge.ladder.records import Answer, Climb, Complaint, Ladder, Terms
from kernelgauge.ladder.results import LadderResult, is_answered, lacks_cells, score_ladder
from kernelgauge.ladder.space import Space
from kernelgauge.run.records import Matrix, Run, Setting
from kernelgauge.run.store import RunWriter, load_run
from kernelgauge.trials.protocols import Protocol, find_protocol
from kernelgauge.trials.trial import Contract, Definition

_SHOWN = 10


@dataclass(frozen=True)
class Options:
    """A term that is None is the stored ladder's, or the study's."""

    protocol: Protocol | None = None
    witness: Definition | None = None
    contract: Contract | None = None
    inputs: int | None = None
    model: str | None = None
    problems: int | None = None
    name: str | None = None
    device: DeviceName = "auto"
    jobs: int = 1


def run_ladder(folder: Path, asker: ByEndpoint | ByFiles | None, options: Options, progress: Progress) -> LadderResult:
    """With nobody to ask and no cell lacking, it writes nothing and needs no device."""
    path, run = records.ladder_path(folder, options.name), load_run(folder)
    if asker is None:
        if not path.exists():
            raise InputError(f"There is no {path} yet. Start it with --endpoint URL --model NAME, or --prompts FOLDER.")
        ladder, matrices = _resume(path, run, options)
        if not _unjudged(ladder, matrices):
            return score_ladder(ladder, matrices, run.setting)
    with contextlib.closing(RunWriter(folder)) as store:
        run = load_run(folder)  # again, now that nobody else can change it
        ladder, matrices = _resume(path, run, options)
        if asker:
            _ask(asker, ladder, matrices, path, progress)
        if unjudged := _unjudged(ladder, matrices):
            from kernelgauge.audit.workers import Workers
            from kernelgauge.ladder.judging import Judging

            with contextlib.closing(Workers(device_for(run.setting, options.device), options.jobs)) as workers:
                store.settle(workers.setting)
                judged = Judging(ladder, workers, store, progress).judge_all(unjudged)
                for _ in progress.track("ladder", "problems", len(unjudged), judged):
                    records.save_ladder(path, ladder)
    return score_ladder(ladder, matrices, run.setting)


def _resume(path: Path, run: Run, options: Options) -> tuple[Ladder, list[Matrix]]:
    """The ladder, with a climb for each chosen problem. A larger sample holds every smaller one."""
    terms = Terms(
        options.protocol or find_protocol("kernelbench-v0.1"),
        options.witness or "paper",
        options.contract or "general",
        options.inputs or 5,
    )
    ladder = records.load_ladder(path) or Ladder(records.FORMAT_VERSION, terms, "", {})
    stored = {name: getattr(ladder.terms, name) for name in Terms.__struct_fields__}
    if ladder.model and any(each.text for climb in ladder.climbs.values() for each in climb.answers.values()):
        stored["model"] = ladder.model
    for name, value in stored.items():
        if getattr(options, name) not in (None, value):
            was = getattr(value, "name", value)
            raise InputError(f"{path} was made with another --{name} ({was}). To start a second ladder, add --name.")
    ladder.model = options.model or ladder.model

    by_name = {matrix.name: matrix for matrix in run.matrices}
    for name, climb in ladder.climbs.items():
        if name not in by_name or not set(climb.survivors) <= {each.id for each in by_name[name].mutants}:
            raise InputError(f"{path} belongs to another run: this one lacks its mutants of {name}. Add --name.")
    wanted = options.problems or len(ladder.climbs) or len(by_name)
    for name in sorted(by_name.keys() - ladder.climbs.keys(), key=lambda each: digest(each.encode())):
        if len(ladder.climbs) < wanted and (started := _start(Run(run.setting, [by_name[name]]), ladder.terms)):
            ladder.climbs[name] = started
    if not ladder.climbs:
        raise NoAnswerError(
            f"No finished problem of this run has a fault that {ladder.terms.protocol.name} is known to miss. "
            "Finish the audit with that --protocol, audit more problems, or try --witness measured."
        )
    return ladder, [by_name[name] for name in sorted(list(ladder.climbs)[:wanted])]


def _start(run: Run, terms: Terms) -> Climb | None:
    (matrix,) = run.matrices
    if any(each.stage == "screened" and not each.finished for each in matrix.mutants):
        return None
    faults = within(find_faults(run), (terms.witness, terms.contract))
    mutants = [fault.mutant for _, found in faults for fault in found]
    outcomes, _ = judge(faults, terms.protocol, terms.contract)
    survivors = [mutant for mutant, outcome in zip(mutants, outcomes, strict=True) if outcome == "missed"]
    if not survivors:
        return None
    # Ids are hashes, so the lowest are a fair sample.
    by_diff = {each.diff: each.id for each in sorted(survivors, key=lambda each: each.id, reverse=True)}
    fuzzed = Answer(Space(matrix, terms.contract).fuzz(terms.inputs))
    return Climb([each.id for each in survivors], sorted(by_diff.values())[:_SHOWN], {0: fuzzed})


def _ask(asker: ByEndpoint | ByFiles, ladder: Ladder, matrices: list[Matrix], path: Path, progress: Progress) -> None:
    terms, questions = ladder.terms, []
    spaces = {matrix.name: Space(matrix, terms.contract) for matrix in matrices}
    for matrix in matrices:
        climb = ladder.climbs[matrix.name]
        for rung in records.ASKED:
            answered = rung in climb.answers and not climb.answers[rung].failed
            questions.append(Question(matrix.name, rung, write_prompt(matrix, climb, terms, rung), answered))
    due = sum(not each.answered for each in questions)
    for question, reply in progress.track("ladder", "asking", due, asker.ask(questions)):
        if isinstance(reply, str):
            answer = read_answer(reply, spaces[question.problem], terms.inputs)
        else:
            answer = Answer(complaints=[Complaint("request_failed", str(reply))])
        if ladder.climbs[question.problem].answers.get(question.rung) != answer:
            ladder.climbs[question.problem].answers[question.rung] = answer
            records.save_ladder(path, ladder)
    records.save_ladder(path, ladder)


def _unjudged(ladder: Ladder, matrices: list[Matrix]) -> list[Matrix]:
    """A problem waits for all its answers, so that prompts can be written where there is no GPU."""
    climbs = [(matrix, ladder.climbs[matrix.name]) for matrix in matrices]
    return [matrix for matrix, climb in climbs if is_answered(climb) and lacks_cells(matrix, climb, ladder.terms)]


def device_for(setting: Setting, given: DeviceName) -> DeviceKind:
    """`auto` is the run's own."""
    if given != "auto" or setting.emulated:
        return choose_device("cpu" if given == "auto" else given)
    if (kind := choose_device("auto")) == "cpu":
        raise UnsupportedError(
            f"The answers are stored, and their inputs must run on {setting.device}, as the run did. "
            "Copy the run's folder there, and repeat the command."
        )
    return kind
