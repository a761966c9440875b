// The table of problems, and two models side by side. A problem has a cell for each model, in their order.

const PROBLEMS_SHOWN = 25;

const points = (share) => `${share < 0 ? "−" : "+"}${Math.abs(100 * share).toFixed(1)}`;
const passRate = (cell) => cell.passed / (cell.samples || 1);
const passedOf = (cell) => (cell.samples ? `${cell.passed} of ${cell.samples}` : "no sample");

function problemRow(data, problem) {
  const row = document.createElement("tr");
  row.append(Object.assign(element("th", problem.name), { scope: "row" }));
  problem.cells.forEach((cell, place) => {
    const shown = row.insertCell();
    const text = passedOf(cell) + (cell.best ? ` · ${times(cell.best)}` : "");
    shown.append(cell.samples ? link(text, "solutions", { model: data.models[place], problem: problem.name }) : text);
    shown.title = cell.rates;
    shown.style.setProperty("--share", `${100 * passRate(cell)}%`);
  });
  return row;
}

function showProblems(data) {
  const { order, named } = byId("grid-filter").elements;
  const ranks = {
    name: () => 0,
    hardest: (rates) => rates.reduce((sum, each) => sum + each),
    split: (rates) => Math.min(...rates) - Math.max(...rates),
  };
  keepInAddress(byId("grid-filter"), () => {
    const rank = (problem) => ranks[order.value](problem.cells.map(passRate));
    const matching = data.problems.filter(searchFor(named.value, (each) => [each.name])).sort((a, b) => rank(a) - rank(b));
    showPaged(byId("grid"), byId("grid-more"), matching, (each) => problemRow(data, each), PROBLEMS_SHOWN);
  });
}

function leadOn(rate, { first, second }, { difference, interval: [low, high], ahead, behind }) {
  const leader = low > 0 ? first : high < 0 ? second : null;
  const answer = element("p", ` ${first} less ${second} is ${points(difference)} points, with an interval of ${points(low)} to ${points(high)}.`);
  answer.prepend(element("b", `On ${rate}, ${leader ? `${leader} is clearly ahead` : "neither is clearly ahead"}.`));
  answer.append(` It is better on ${count(ahead, "problem")}, and worse on ${behind}.`);
  return answer;
}

function betterAt(data, names) {
  const [own, other] = names.map((name) => data.models.indexOf(name));
  const gap = (problem) => passRate(problem.cells[own]) - passRate(problem.cells[other]);
  const [half, list] = [element("div", ""), element("ul", "")];
  for (const problem of data.problems.filter((each) => gap(each) > 0).sort((a, b) => gap(b) - gap(a))) {
    const item = list.appendChild(element("li", `: ${passedOf(problem.cells[own])}, against ${passedOf(problem.cells[other])}`));
    item.prepend(link(problem.name, "solutions", { problem: problem.name }));
  }
  half.append(element("h3", `Where ${names[0]} passes more often`), list.children.length ? list : element("p", "Nowhere.", "empty"));
  return half;
}

function showComparison(data) {
  const { first, second } = byId("pair").elements;
  const choices = data.models.map((name) => [name, name]);
  offer(first, choices);
  offer(second, [...choices.slice(1), choices[0]]);
  keepInAddress(byId("pair"), () => {
    const names = [first.value, second.value];
    const found = data.comparisons.find((each) => names.includes(each.first) && names.includes(each.second));
    if (!found) return byId("pair-answer").replaceChildren(element("p", "Choose two different models.", "note"));
    const halves = element("div", "", "halves");
    halves.append(betterAt(data, names), betterAt(data, [...names].reverse()));
    const speed = found.fast_1 ? [leadOn("fast_1", found, found.fast_1)] : [];
    byId("pair-answer").replaceChildren(leadOn("pass@1", found, found.pass_at_1), ...speed, halves);
  });
}
