// One problem's kill matrix. All the squares of one colour in a row are one path, so a large one costs little.

const STATES = ["blank", "right", "tolerated", "killed"]; // as payload.py numbers them
const [NOT_TRIED, TRIED, REJECTS_ORIGINAL] = ["0", "1", "2"];
const [NARROWEST, WIDEST] = [8, 20]; // a square, in pixels
const OTHER_INPUTS_SHOWN = 12;
const MOST_WITH_BLANKS = 1000; // faults; past this, blank squares are not drawn

function shape(tag, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

// The inputs as one checker sees them. Each row has its label, and the state of each fault that met it.
function matrixRows(data, problem, faults, checker) {
  const own = new Set(problem.inputs.filter((each) => each.owners[checker] !== NOT_TRIED).map((each) => each.words));
  const rows = new Map();
  const rowOf = problem.inputs.map(({ words, poisoned, owners }) => {
    const use = owners[checker];
    const difference = poisoned ? ", poisoned memory" : ", another draw";
    const label = words + (use === REJECTS_ORIGINAL ? " (rejects the correct kernel)" : use !== TRIED && own.has(words) ? difference : "");
    if (!rows.has(label)) rows.set(label, { label, use, states: new Map() });
    return rows.get(label);
  });
  for (const fault of faults) {
    for (let i = 0; i < fault.cells.length; i += 2) {
      const { states, use } = rowOf[fault.cells[i]];
      if (use !== REJECTS_ORIGINAL) states.set(fault, Math.max(states.get(fault) ?? 0, data.texts[fault.cells[i + 1]][checker]));
    }
  }
  return [...rows.values()];
}

// Of a checker that was run for real, only its verdicts are known.
function verdictRow(faults, checker) {
  const state = (verdict) => (verdict === "caught" ? 3 : isMiss(verdict) ? 2 : 0);
  return { label: "all of them together", states: new Map(faults.map((each) => [each, state(each.verdicts[checker])])) };
}

const exposes = (row, fault) => row.states.get(fault) > 1;

// Each of the first few exposes most of the survivors that are left.
function mostTellingFirst(rows, missed) {
  const gain = (row, left) => left.filter((fault) => exposes(row, fault)).length;
  const rest = rows.map((row) => [row, gain(row, missed)]).sort((a, b) => b[1] - a[1]).map(([row]) => row);
  const first = [];
  let left = missed;
  while (left.length && rest.length && first.length < OTHER_INPUTS_SHOWN) {
    const gains = rest.map((row) => gain(row, left));
    const [best] = rest.splice(gains.indexOf(Math.max(...gains)), 1);
    first.push(best);
    left = left.filter((fault) => !exposes(best, fault));
  }
  return [...first, ...rest];
}

// A row is a heading if it has no states. `left` gives a column's place in pixels.
function matrixRow(row, columns, left, step, width) {
  const strip = Object.assign(element("div", "", "strip"), { row });
  strip.style.width = `${width}px`;
  if (!row.states) return [element("b", row.label, "label"), strip];
  const paths = STATES.map(() => []);
  columns.forEach((fault, column) => {
    const state = row.states.get(fault) ?? 0;
    if (state || columns.length <= MOST_WITH_BLANKS) paths[state].push(`M${left(column)} 0h${step}v1h${-step}z`);
  });
  const svg = shape("svg", { width, viewBox: `0 0 ${width} 1`, preserveAspectRatio: "none", "aria-hidden": true });
  svg.append(...STATES.map((state, i) => shape("path", { class: state, d: paths[i].join("") })));
  strip.append(svg);
  return [element("div", row.label, "label"), strip];
}

function showTip(text, { clientX, clientY }) {
  const tip = Object.assign(byId("matrix-tip"), { textContent: text, hidden: !text });
  tip.style.left = "0";
  tip.style.left = `${Math.max(0, Math.min(clientX + 12, document.documentElement.clientWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${clientY + 16 + tip.offsetHeight < innerHeight ? clientY + 16 : clientY - 8 - tip.offsetHeight}px`;
}

// Returns a function that marks the fault of an id, and shows its card.
function drawMatrix(data, problem, checker, showsAll, onChoice) {
  const frame = byId("matrix-cells");
  const faults = problem.faults.filter((each) => !each.secondRule);
  const missed = faults.filter((fault) => isMiss(fault.verdicts[checker]));
  const rest = faults.filter((fault) => !isMiss(fault.verdicts[checker]));
  const [inputs, { real }] = [matrixRows(data, problem, faults, checker), data.checkers[checker]];
  const own = real ? [verdictRow(faults, checker)] : inputs.filter((row) => row.use !== NOT_TRIED && (row.states.size || !problem.mends));
  const others = mostTellingFirst(inputs.filter((row) => row.use === NOT_TRIED && row.states.size), missed);
  const exposedAt = new Map(missed.map((fault) => [fault, others.findIndex((row) => exposes(row, fault))]));
  const columns = [...missed].sort((a, b) => exposedAt.get(a) - exposedAt.get(b)).concat(rest);
  const heading = real ? "The audit's inputs" : "Inputs that it doesn't try";
  const rows = [{ label: "The checker's inputs" }, ...own, { label: heading }, ...(showsAll ? others : others.slice(0, OTHER_INPUTS_SHOWN))];
  const meanings = ["Not run", "Right on this input", real ? "Wrong, and not rejected" : "Wrong, but passed", "Killed"];
  byId("matrix-more").parentElement.hidden = others.length <= OTHER_INPUTS_SHOWN;
  byId("matrix-more").textContent = `Show all ${own.length + others.length} kinds of input`;
  byId("matrix-wrong").textContent = meanings[2];

  const labelWidth = parseFloat(getComputedStyle(frame).gridTemplateColumns);
  const step = Math.max(NARROWEST, Math.min(WIDEST, Math.floor((frame.clientWidth - labelWidth) / (columns.length + 1))));
  const gap = missed.length && rest.length ? Math.max(step, 100 - missed.length * step) : 0; // room for its heading
  const left = (column) => column * step + (column < missed.length ? 0 : gap);
  const width = Math.max(left(columns.length), left(missed.length) + 140);
  const cursor = element("div", "", "cursor");
  cursor.style.width = `${step}px`;
  frame.replaceChildren(...rows.flatMap((row) => matrixRow(row, columns, left, step, width)), cursor);
  const verdicts = [...new Set(rest.map((fault) => fault.verdicts[checker]))].sort().join(" or ").replace("always_rejected", "set apart");
  const captions = [element("span", count(missed.length, "survivor"), "survivors"), element("span", `${rest.length} ${verdicts}`)];
  captions[1].style.left = `${left(missed.length)}px`;
  frame.querySelector(".strip").append(...captions.filter((_, i) => [missed, rest][i].length));

  function squareAt({ target, clientX }) {
    const strip = target.closest(".strip");
    const x = strip ? clientX - strip.getBoundingClientRect().left : -1;
    return { row: strip?.row, fault: columns.find((_, column) => left(column) <= x && x < left(column) + step) };
  }
  let chosen = 0;
  frame.onmousemove = (event) => {
    const { row, fault } = squareAt(event);
    const meaning = fault && row.states && meanings[row.states.get(fault) ?? 0];
    showTip(meaning ? `${meaning}\n${fault.rule}${fault.place && `, ${fault.place}`}\non ${row.label}` : "", event);
  };
  frame.onmouseleave = onscroll = () => (byId("matrix-tip").hidden = true);
  frame.onclick = (event) => onChoice(squareAt(event).fault ?? columns[chosen]);
  frame.onkeydown = (event) => {
    const column = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: Infinity }[event.key];
    if (column === undefined) return;
    event.preventDefault();
    onChoice(columns[Math.max(0, Math.min(columns.length - 1, column))]);
  };
  return (id) => {
    chosen = Math.max(0, columns.findIndex((each) => each.id === id));
    cursor.style.left = `${left(chosen)}px`;
    const least = labelWidth + left(chosen) + step + 1 - frame.clientWidth;
    frame.scrollLeft = Math.max(least, Math.min(frame.scrollLeft, left(chosen)));
    byId("matrix-fault").replaceChildren(faultCard(data, columns[chosen], checker));
  };
}

function showMatrix(data) {
  const form = byId("matrix-choices");
  const [checker, select, all, chosen] = ["checker", "problem", "all", "fault"].map((name) => form.elements[`matrix-${name}`]);
  const problems = data.problems.filter((each) => each.faults.some((fault) => !fault.secondRule));
  const survivors = (by) => problems.map((each) => each.faults.filter((fault) => !fault.secondRule && isMiss(fault.verdicts[by])).length);
  offer(checker, data.checkers.map(({ name }) => [name, name]));
  offer(select, problems.map(({ name }) => [name, name]));
  select.options[survivors(0).indexOf(Math.max(...survivors(0)))].defaultSelected = true;

  function onChoice(fault) {
    chosen.value = fault.id;
    chosen.dispatchEvent(new Event("input", { bubbles: true }));
  }
  let [drawn, choose] = ["", null];
  select.oninput = () => (chosen.value = "");
  keepInAddress(form, () => {
    const wanted = JSON.stringify([checker.value, select.value, all.checked]);
    if (wanted !== drawn) {
      survivors(checker.selectedIndex).forEach((each, i) => (select.options[i].text = `${problems[i].name} (${count(each, "survivor")})`));
      [drawn, choose] = [wanted, drawMatrix(data, problems[select.selectedIndex], checker.selectedIndex, all.checked, onChoice)];
    }
    choose(chosen.value);
  });
}
