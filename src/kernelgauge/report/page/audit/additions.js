// The inputs that one problem should gain, as additions.py chose them.

const NEEDS = {
  tolerance: "a tighter tolerance",
  memory: "a check of memory",
  race: "a forced order of threads",
  uncompared: "a comparison of more results, such as gradients",
  more: "further inputs",
};

function addedInput(problem, { label, catches }) {
  const [item, rules] = [element("li", ` catches ${catches.length}`), element("small", "")];
  for (const id of catches) {
    const { rule } = problem.faults.find((each) => each.id === id);
    rules.append(rules.firstChild ? ", " : "", link(rule, "survivors", { problem: problem.name, words: id }));
  }
  item.prepend(element("b", label));
  item.append(rules);
  return item;
}

function showAdditions(data) {
  const form = byId("additions-choices");
  const select = form.elements["add-to"];
  const caught = ({ additions }) => additions.inputs.reduce((sum, each) => sum + each.catches.length, 0);
  const problems = data.problems.filter((each) => each.additions);
  const most = problems.reduce((best, each) => (caught(each) > caught(best) ? each : best));
  offer(select, problems.map((each) => [each.name, `${each.name} (catches ${caught(each)})`]));
  select.options[problems.indexOf(most)].defaultSelected = true;

  keepInAddress(form, () => {
    const problem = problems[select.selectedIndex];
    const { inputs, left, python, json, paste } = problem.additions;
    const survivors = count(Object.values(left).reduce((sum, each) => sum + each, caught(problem)), "survivor");
    const needs = Object.entries(left).map(([need, faults]) => `${faults} may need ${NEEDS[need]}`);
    byId("additions-count").textContent = inputs.length
      ? `Adding ${count(inputs.length, "input")} catches ${caught(problem)} of its ${survivors}:`
      : `No input alone catches any of its ${survivors}.`;
    byId("additions-inputs").replaceChildren(...inputs.map((each) => addedInput(problem, each)));
    byId("additions-left").textContent = needs.length ? `Of those that are left, ${needs.join("; ")}.` : "";
    byId("additions-python").hidden = !python;
    byId("additions-json").hidden = !json;
    byId("additions-tests").hidden = !paste;
    byId("additions-paste").textContent = paste;
    byId("additions-file").textContent = data.driver + python;
    byId("additions-suite").textContent = json;
  });
}
