// The filter and its list of samples.

// What "Show" offers besides the verdicts. evaluation.py marks each sample with those that it is among.
const KINDS = {
  failed: "All that don't pass",
  disputed: "Rejected, though the benchmark passes it",
  spared: "Passed, though the benchmark rejects it",
  borrowed: "Passed with no kernel of its own",
};

const times = (speedup) => `${speedup.toFixed(2)}×`;

function solutionCard(data, sample) {
  const [card, part] = fromTemplate("solution");
  const command = ["kernelgauge", "check", sample.problem_file, sample.file, ...data.flags, "--seed", `${sample.seed}`];
  const texts = {
    ...sample,
    verdict: sample.speedup ? `${sample.verdict}, ${times(sample.speedup)}` : sample.verdict,
    command: command.map(quoted).join(" "),
  };
  for (const name of ["problem", "verdict", "cause", "model", "reason", "where", "share", "native", "command"]) {
    part(name).textContent = texts[name];
    if (!texts[name] && part(name).matches("dd")) part(name).hidden = part(name).previousElementSibling.hidden = true;
  }
  part("verdict").classList.toggle("pass", sample.verdict === "pass");
  part("verdict").classList.toggle("inconclusive", sample.verdict === "inconclusive");
  return card;
}

function showSolutions(data) {
  const { model, problem, show, cause, words } = byId("filter").elements;
  const every = (name) => data.samples.map((each) => each[name]).filter(Boolean);
  offerDistinct(model, every("model"));
  offerDistinct(problem, every("problem"));
  offerDistinct(show, every("verdict"));
  offer(show, Object.entries(KINDS));
  offerDistinct(cause, every("cause"));

  keepInAddress(byId("filter"), () => {
    const isFound = searchFor(words.value, (each) => [each.file, each.problem, each.verdict, each.cause, each.reason, each.where]);
    const chosen = [model, problem, cause].map((each) => [each.name, each.value]).filter(([, value]) => value);
    const kind = show.value;
    const matching = data.samples.filter(
      (each) =>
        chosen.every(([name, value]) => each[name] === value) &&
        (!kind || each.verdict === kind || each.kinds.includes(kind)) &&
        isFound(each),
    );
    const share = matching.length < data.samples.length ? `${matching.length.toLocaleString("en")} of ` : "";
    byId("solution-count").textContent = share + count(data.samples.length, "sample");
    showPaged(byId("solution-list"), byId("solution-more"), matching, (each) => solutionCard(data, each));
  });
}
