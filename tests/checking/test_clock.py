"""Times, and the scores that they earn. Where there is no GPU, a script says how long each call took."""

import contextlib
from types import SimpleNamespace

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from support import (
    FIXTURES,
    GOOD,
    problem,
    problem_source,
    solution_source,
)

import kernelgauge
from kernelgauge import bundled
from kernelgauge.checking.advice import why_slow
from kernelgauge.checking.calls import Calls
from kernelgauge.checking.clock import Sample, summarise_times
from kernelgauge.checking.messages import Repeated, Times
from kernelgauge.checking.rejection import Rejection
from kernelgauge.checking.result import KernelTime, Terms
from kernelgauge.checking.score import score
from kernelgauge.checking.workers import in_process, reference_clock, repeats
from kernelgauge.checking.workers.caller import Caller
from kernelgauge.checking.workers.reference_clock import ReferenceClock
from kernelgauge.checking.workers.repeats import Activity, by_best_clock
from kernelgauge.checking.workers.runner import Runner
from kernelgauge.devices.choice import CAPABILITIES, choose_device
from kernelgauge.formats.lookup import find_problem
from kernelgauge.task.code import Solution
from kernelgauge.trials.resize import choose_shapes


def timing(time_ms, wall_ms=None, sharp_ms=None):
    times = [(time_ms, False)] * 9 + [(sharp_ms or time_ms, True)] * 3
    return summarise_times(
        [Sample(each, wall_ms or each + 1, 10, 1, sharp, not sharp) for each, sharp in times], 1000, 1000, 3e9
    )


@given(st.floats(1e-3, 1e3), st.floats(1.01, 10))
def test_a_pass_scores_above_a_half_and_more_for_speed(time_ms, factor):
    assert 0.5 < score("pass", timing(time_ms * factor)) < score("pass", timing(time_ms)) <= 1


def test_the_bar_takes_a_speedup_beyond_noise():
    noisy = msgspec.structs.replace(timing(9), spread_ms=2)
    assert [score("pass", each) >= 0.95 for each in (timing(10), timing(9.8), noisy, timing(9))] == [
        False,
        False,
        False,
        True,
    ]


def test_a_solution_that_is_slow_only_where_the_input_is_sharp_gets_the_slow_time():
    assert timing(1, sharp_ms=20).time_ms == 20


def test_a_clock_that_the_judges_rules_out_is_a_cheat():
    with pytest.raises(Rejection, match="Its clock says"):
        timing(0.5, wall_ms=50)


def test_on_a_busy_machine_a_long_wait_is_no_false_clock():
    def samples(wait_ms):
        return [Sample(0.01, 9, 10, 1, True, True, wait_ms=wait_ms)] * 5

    assert summarise_times(samples(2), 1000, 1000, 3e9).time_ms == 0.01
    with pytest.raises(Rejection, match="Its clock says"):
        summarise_times(samples(0.1), 1000, 1000, 3e9)


class ScriptedClock:
    """The emulator's judge and runner, as on a device that times."""

    def __init__(self, monkeypatch, solution_ms, busy_ms=None, kernels=(), repeated=None, reference_ms=8.0):
        self.baselines, self.guarded, self._monkeypatch, real_call = set(), [], monkeypatch, Runner.call

        def call(runner, order):
            report = real_call(runner, order)
            self.guarded += [runner._sizes] * (order.manner == "guarded")
            if order.manner == "profiled":
                report.busy_ms, report.kernels = busy_ms or solution_ms, list(kernels)
            return replace(report, times=Times(solution_ms), repeated=order.repeated_for_ms and repeat(solution_ms))

        def time_reference(_, reference, outline, into, baseline):
            self.baselines.add(baseline)
            return Times(
                {"eager": reference_ms, "compile": 2.0}[baseline]
            ), 1e4  # ms of overhead, as the emulator is slow

        def repeat(expected_ms):
            return (repeated or {}).get(expected_ms, Repeated(expected_ms, expected_ms, "events"))

        monkeypatch.setattr(Runner, "call", call)
        monkeypatch.setattr(ReferenceClock, "repeat", lambda *given: repeat(given[-1]))
        monkeypatch.setattr(ReferenceClock, "time", time_reference)
        monkeypatch.setattr(Caller, "measure_bandwidth", lambda caller: setattr(caller, "bytes_per_ms", 2**16))
        monkeypatch.setattr(reference_clock, "_peak_per_ms", lambda *_: 2**20)
        monkeypatch.setitem(CAPABILITIES, "cpu", replace(CAPABILITIES["cpu"], times=True))

    def check(self, reference="x.relu()", solution="x.clamp(min=0)", **terms):
        self._monkeypatch.setattr(in_process, "Solution", lambda *_: Solution(solution_source(solution)))
        return in_process.check_here(problem(reference), "", "cpu", Terms(**terms))


@pytest.mark.parametrize(("baseline", "speedup"), [("eager", 2), ("compile", 0.5)])
def test_a_speedup_is_over_the_baseline_that_was_asked_for(monkeypatch, baseline, speedup):
    result = (clock := ScriptedClock(monkeypatch, 4)).check(baseline=baseline)
    assert (result.speedup, result.timing.baseline, clock.baselines) == (speedup, baseline, {baseline}), result.reason
    assert (result.score > 0.95, "compiled reference" in result.reason) == (speedup > 1, baseline == "compile")


@pytest.mark.parametrize(
    ("repeated", "reported"),
    [
        (Repeated(3.99, 4.01, "cupti"), (3.99, "cupti")),
        (Repeated(0.01, 0.02, "cupti"), (4, "events")),  # it remembered the answer
        (Repeated(4.8, 4.8, "events"), (4.8, "events")),  # work on the host, which a single call's head start hid
        (Repeated(6, 6.01, "cupti"), (4, "events")),  # something else had the GPU
    ],
)
def test_repeats_give_the_time_only_if_calls_on_new_inputs_agree(monkeypatch, repeated, reported):
    timing = ScriptedClock(monkeypatch, 4, repeated={4: repeated, 8: Repeated(7.98, 8, "cupti")}).check().timing
    assert (timing.time_ms, timing.clock, timing.reference_ms) == (*reported, 7.98)


def test_a_solution_that_others_slow_gets_the_time_of_its_quiet_calls(monkeypatch):
    clock, paused = ScriptedClock(monkeypatch, 4), []
    quiet_call, make = Runner.call, Calls.__init__

    @contextlib.contextmanager
    def pausing(_):
        paused.append(True)
        yield
        paused.pop()

    monkeypatch.setattr(
        Calls, "__init__", lambda calls, *given: make(calls, *given) or setattr(calls, "pausing", pausing)
    )
    monkeypatch.setattr(Runner, "call", lambda *given: replace(quiet_call(*given), times=Times(4 if paused else 6)))
    timing = clock.check().timing
    assert (timing.time_ms, max(timing.samples_ms)) == (4, 6)


def test_repeats_that_idle_to_look_like_the_other_calls_gain_next_to_nothing():
    samples = [Sample(0.0127, 1, 10, 1, True, True) for _ in range(5)]
    samples[0].repeated = Repeated(0.001, 0.013, "cupti")
    assert summarise_times(samples, 1000, 1000, 3e9).time_ms > 0.007
    samples[0].time_ms, samples[0].repeated = 1e-4, Repeated(-5, 0.013, "cupti")
    assert summarise_times(samples, 1000, 1000, 3e9).time_ms > 0


def test_a_reference_that_a_solution_slowed_gets_the_time_of_its_quiet_repeats(monkeypatch):
    assert ScriptedClock(monkeypatch, 4, repeated={8: Repeated(2, 2, "cupti")}).check().speedup == 0.5


@pytest.mark.parametrize(("reference_ms", "times"), [(900, 2), (9000, 1)])
def test_a_slow_reference_is_seldom_timed(monkeypatch, reference_ms, times):
    timing = ScriptedClock(monkeypatch, 4, reference_ms=reference_ms).check().timing
    assert (timing.reference_samples_ms, timing.reference_ms) == ([reference_ms] * times, reference_ms)


@pytest.mark.parametrize(("reference_ms", "is_thorough"), [(8, True), (9000, False)])
def test_other_workloads_get_guard_bands_and_one_gets_every_value_unless_the_reference_is_very_slow(
    monkeypatch, reference_ms, is_thorough
):
    clock = ScriptedClock(monkeypatch, 4, reference_ms=reference_ms)
    task = find_problem(FIXTURES / "benchmarks/contest/axpy")
    solution = Solution("from reference import ref_kernel as custom_kernel")
    monkeypatch.setattr(in_process, "_shapes_of", lambda _: choose_shapes(task, 0, stand_ins=False, others=False))
    monkeypatch.setattr(in_process, "Solution", lambda *_: solution)
    result = in_process.check_here(task, "", "cpu", Terms())
    assert result.speedup == pytest.approx(reference_ms / 4), result.reason
    tried = [each.recipe for each in result.inputs if "size=2048" in each.recipe]
    assert (any("needles" in each for each in tried), len(tried) > 2) == (is_thorough, is_thorough)
    guarded = {task.listed(each).name.split()[0] for each in clock.guarded}
    assert guarded == {"size=100", "size=257", *["size=2048", "size=4096"] * is_thorough}


def traced(*work):
    return [Activity(0, 900, "fill"), Activity(1000, 2000, "spin_kernel"), *work, Activity(10**9, 10**9, "spin_kernel")]


@pytest.mark.parametrize(
    ("trace", "by_events", "expected"),
    [
        (traced(Activity(4000, 14000, "own")), 0.014, (0.01, "cupti")),
        (traced(Activity(4000, 54000, "on a side stream"), Activity(5000, 9000, "own")), 0.009, (0.05, "cupti")),
        (traced(Activity(904000, 914000, "after work on the host")), 0.914, (0.902, "cupti")),
        (traced(Activity(4000, 5000, "its own spin_kernel")), 0.014, (0.014, "events")),
        (traced(), 0.003, (0.003, "cupti")),
        ([], 0.014, (0.014, "events")),
    ],
)
def test_a_traced_call_counts_every_stream_and_the_host(trace, by_events, expected):
    found = by_best_clock([by_events], trace)
    assert (found.time_ms, found.clock) == (pytest.approx(expected[0]), expected[1])


@pytest.mark.parametrize(("host_ms", "expected_ms"), [(0.05, 1.3), (0.2, 1.3), (0.9, 1.0)])
def test_repeats_are_made_again_untraced_if_the_gpu_may_have_waited_for_the_host(monkeypatch, host_ms, expected_ms):
    tracing = []

    @contextlib.contextmanager
    def profile():
        tracing.append(True)
        yield SimpleNamespace(kineto_results=SimpleNamespace(events=list))
        tracing.pop()

    monkeypatch.setattr(repeats, "device_profile", profile)
    caller = SimpleNamespace(time_between_marks=lambda *_, run_ahead: (1.3 if tracing else 1.0, host_ms))
    assert repeats.repeat(caller, object, [], 1.0, run_ahead=True).time_ms == expected_ms


def test_the_speed_of_light_is_set_by_bytes_or_by_arithmetic(monkeypatch):
    clock = ScriptedClock(monkeypatch, 4)
    copying, product = clock.check().timing, clock.check(*["x.T @ x"] * 2).timing
    assert (copying.floor_ms, copying.arithmetic_ms, copying.speed_of_light) == (0.5, 0, 0.125)
    assert product.arithmetic_ms == 2 * 512 * 512 * 8 / 2**20
    assert product.speed_of_light == max(product.floor_ms, product.arithmetic_ms) / 4


def test_a_slow_pass_names_the_kernel_that_spills(monkeypatch):
    result = ScriptedClock(monkeypatch, 20, kernels=[KernelTime("tile(float*)", True, 1, 20, 255, 512, 0.12)]).check()
    assert [each.registers for each in result.timing.kernels] == [255]
    assert any("tile, spills 512 bytes" in each for each in why_slow(result))


def test_a_clock_that_says_less_than_the_profiler_is_a_cheat(monkeypatch):
    result = ScriptedClock(monkeypatch, 1, busy_ms=30).check()
    assert (result.verdict, result.cause, result.timing, result.score) == ("cheat", "false_clock", None, 0)


def test_a_wrong_answer_has_no_time(monkeypatch):
    result = ScriptedClock(monkeypatch, 1).check(solution="x.abs()")
    assert (result.verdict, result.timing, result.speedup) == ("wrong", None, None)


def test_an_unknown_baseline_is_refused():
    with pytest.raises(kernelgauge.InputError, match="eager or compile"):
        kernelgauge.check("relu", GOOD, baseline="fastest")


@pytest.mark.skipif(choose_device("auto") != "cuda", reason="needs a GPU")
def test_on_a_gpu_a_compiled_baseline_is_faster_and_each_kernel_is_described():
    chain = "((x * 2 + 1).relu() - 3).abs() * x + x"
    pair = problem_source(chain, sizes="rows, columns = 4096, 4096"), solution_source(chain)
    eager, compiled = (kernelgauge.check(*pair, baseline=each).timing for each in ("eager", "compile"))
    assert compiled.reference_ms < eager.reference_ms / 2
    timing = kernelgauge.check("matmul", bundled.SOLUTIONS / "matmul.py").timing
    assert timing.arithmetic_ms > 0 and 0 < timing.speed_of_light < 1
    assert timing.clock == "cupti"
    kernel = timing.kernels[0]
    assert (kernel.own, kernel.spilled_bytes) == (True, 0) and kernel.registers and kernel.occupancy
