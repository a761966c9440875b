// The filter and its list, drawn a few at a time.

const FIRST_SHOWN = 10;
const MORE_SHOWN = 50;

function showSurvivors(data) {
  const [form, list, more] = ["filter", "survivor-list", "survivor-more"].map(byId);
  const { checker, problem, family, reason, words } = form.elements;
  const familyOf = (fault) => (fault.secondRule ? "two places" : fault.family);
  const inSourceOrder = data.problems.flatMap((each) => each.faults).filter((each) => each.verdicts.some(isMiss));
  // Ids are hashes, so the first few by id are a fair sample of the run.
  const faults = [...inSourceOrder].sort((a, b) => (a.id < b.id ? -1 : 1));
  const offer = (select, pairs) => pairs.forEach(([value, text]) => select.add(new Option(text, value)));
  const distinct = (values) => [["", "All"], ...[...new Set(values)].sort().map((each) => [each, each])];
  offer(checker, [...data.protocols.entries()]);
  offer(problem, distinct(faults.map((each) => each.problem)));
  offer(family, distinct(faults.map(familyOf)));
  offer(reason, [["", "Any reason"], ...Object.entries(data.reasons)]);

  let matching = [];
  function extend(by) {
    const next = matching.slice(list.children.length, list.children.length + by);
    const cards = next.map((fault) => faultCard(data, fault, checker.selectedIndex));
    list.append(...cards);
    const left = matching.length - list.children.length;
    more.hidden = !left;
    more.textContent = `Show ${Math.min(left, MORE_SHOWN)} more (${left.toLocaleString("en")} not shown)`;
    return cards;
  }

  function filter() {
    const [by, ofProblem, ofFamily, ofReason] = [checker.selectedIndex, problem.value, family.value, reason.value];
    const wanted = words.value.toLowerCase().split(/\s+/).filter(Boolean);
    const holds = (fault, word) => {
      fault.searched ??= [fault.id, fault.problem, fault.rule, fault.secondRule, fault.place, fault.diff].join(" ").toLowerCase();
      return fault.searched.includes(word);
    };
    const missed = (ofProblem ? inSourceOrder : faults).filter((fault) => isMiss(fault.verdicts[by]));
    matching = missed.filter(
      (fault) =>
        (!ofProblem || fault.problem === ofProblem) &&
        (!ofFamily || familyOf(fault) === ofFamily) &&
        (!ofReason || fault.verdicts[by] === ofReason) &&
        wanted.every((word) => holds(fault, word)),
    );
    const pairs = missed.filter((fault) => fault.secondRule).length;
    const total = count(missed.length - pairs, "survivor") + (pairs ? `, and ${pairs.toLocaleString("en")} at two places` : "");
    const share = matching.length < missed.length ? ` Matching this filter: ${matching.length.toLocaleString("en")}.` : "";
    byId("survivor-count").textContent = `${data.protocols[by]} has ${total}.${share}`;
    list.replaceChildren();
    extend(FIRST_SHOWN);
  }

  form.oninput = filter;
  form.onsubmit = (event) => event.preventDefault();
  more.onclick = () => extend(MORE_SHOWN)[0].querySelector("button").focus({ preventScroll: true });
  filter();
}
