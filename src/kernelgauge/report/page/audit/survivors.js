// The filter and its list.

function showSurvivors(data) {
  const { checker, problem, family, reason, words } = byId("filter").elements;
  const inSourceOrder = data.problems.flatMap((each) => each.faults).filter((each) => each.verdicts.some(isMiss));
  // Ids are hashes, so the first few by id are a fair sample of the run.
  const faults = [...inSourceOrder].sort((a, b) => (a.id < b.id ? -1 : 1));
  const given = new Set(faults.flatMap((each) => each.verdicts).filter(isMiss));
  offer(checker, data.checkers.map(({ name }) => [name, name]));
  offerDistinct(problem, faults.map((each) => each.problem));
  offerDistinct(family, faults.map(familyOf));
  offer(reason, [["", "Any reason"], ...Object.entries(data.reasons).filter(([name]) => given.has(name))]);

  keepInAddress(byId("filter"), () => {
    const [by, ofProblem, ofFamily, ofReason] = [checker.selectedIndex, problem.value, family.value, reason.value];
    const changed = (fault) => fault.diff.split("\n").filter((line) => /^[-+]/.test(line));
    const isFound = searchFor(words.value, (each) => [each.id, each.problem, each.rule, each.secondRule, familyOf(each), each.place, ...changed(each)]);
    const missed = (ofProblem ? inSourceOrder : faults).filter((fault) => isMiss(fault.verdicts[by]));
    const matching = missed.filter(
      (fault) =>
        (!ofProblem || fault.problem === ofProblem) &&
        (!ofFamily || familyOf(fault) === ofFamily) &&
        (!ofReason || fault.verdicts[by] === ofReason) &&
        isFound(fault),
    );
    const pairs = missed.filter((fault) => fault.secondRule).length;
    const total = count(missed.length - pairs, "survivor") + (pairs ? `, and ${pairs.toLocaleString("en")} at two places` : "");
    const share = matching.length < missed.length ? ` Matching this filter: ${matching.length.toLocaleString("en")}.` : "";
    byId("survivor-count").textContent = `${checker.value} has ${total}.${share}`;
    showPaged(byId("survivor-list"), byId("survivor-more"), matching, (fault) => faultCard(data, fault, by));
  });
  if (byId("places")) keepInAddress(byId("places"), () => document.querySelectorAll(".card").forEach((card) => showCommands(data, card)));
}
