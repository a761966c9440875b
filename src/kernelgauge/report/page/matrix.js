// One problem's kill matrix. All the squares of one colour are one path, so a large one costs little.

const STATES = ["blank", "right", "tolerated", "killed"]; // as payload.py numbers them
const ROW = 20; // pixels; style.css gives the labels the same height
const OTHER_INPUTS_SHOWN = 12;
const MOST_WITH_BLANKS = 1000; // faults; past this, blank squares are not drawn

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

// The checker's own inputs, and the others that were run. Each of the first few others exposes most of the survivors left.
function matrixInputs(data, problem, faults, missed) {
  const inputs = problem.inputs.map(([text, own], place) => ({ text: data.texts[text], own, place, exposed: new Set() }));
  for (const fault of faults) for (const cell of fault.cells) inputs[cell >> 2].run = true;
  for (const fault of missed) for (const cell of fault.cells) if ((cell & 3) > 1) inputs[cell >> 2].exposed.add(fault);
  const rest = inputs.filter((each) => each.run && !each.own).sort((a, b) => b.exposed.size - a.exposed.size);
  const first = [];
  let left = missed;
  while (left.length && rest.length && first.length < OTHER_INPUTS_SHOWN) {
    const gains = rest.map((each) => left.filter((fault) => each.exposed.has(fault)).length);
    const [best] = rest.splice(gains.indexOf(Math.max(...gains)), 1);
    first.push(best);
    left = left.filter((fault) => !best.exposed.has(fault));
  }
  return { own: inputs.filter((each) => each.own), others: [...first, ...rest] };
}

function showMatrix(data) {
  const [select, all, frame] = ["matrix-problem", "matrix-all", "matrix-cells"].map(byId);
  const problems = data.problems
    .map((problem) => ({ problem, faults: problem.faults.filter((each) => !each.secondRule) }))
    .map((each) => ({ ...each, missed: each.faults.filter((fault) => isMiss(fault.verdicts[0])) }))
    .filter((each) => each.faults.length)
    .sort((a, b) => b.missed.length - a.missed.length);
  for (const each of problems) select.add(new Option(`${each.problem.name} (${count(each.missed.length, "survivor")})`));

  function draw() {
    const { problem, faults, missed } = problems[select.selectedIndex];
    const rest = faults.filter((fault) => !isMiss(fault.verdicts[0]));
    const { own, others } = matrixInputs(data, problem, faults, missed);
    const exposedAt = new Map(missed.map((fault) => [fault, others.findIndex((each) => each.exposed.has(fault))]));
    const columns = [...missed].sort((a, b) => exposedAt.get(a) - exposedAt.get(b)).concat(rest);
    const shown = all.checked ? others : others.slice(0, OTHER_INPUTS_SHOWN);
    const rows = ["The checker's inputs", ...own, "Inputs that it doesn't try", ...shown]; // a string is a heading
    all.parentElement.hidden = others.length <= OTHER_INPUTS_SHOWN;
    byId("matrix-more").textContent = `Show all ${own.length + others.length} kinds of input`;
    const label = (row) => (row.text ? Object.assign(element("div", row.text), { title: row.text }) : element("b", row));
    byId("matrix-inputs").replaceChildren(...rows.map(label));

    const step = Math.max(8, Math.min(ROW, Math.floor(frame.clientWidth / (columns.length + 1))));
    const gap = missed.length && rest.length ? Math.max(step, 100 - missed.length * step) : 0; // room for its heading
    const left = (column) => column * step + (column < missed.length ? 0 : gap);
    const paths = STATES.map(() => []);
    columns.forEach((fault, column) => {
      const states = new Map(fault.cells.map((cell) => [cell >> 2, cell & 3]));
      rows.forEach((row, i) => {
        if (!row.text || (!states.has(row.place) && columns.length > MOST_WITH_BLANKS)) return;
        paths[states.get(row.place) ?? 0].push(`M${left(column) + 1} ${i * ROW + 1}h${step - 2}v${ROW - 2}h${2 - step}z`);
      });
    });
    const height = rows.length * ROW;
    const cursor = shape("rect", { class: "cursor", y: ROW, width: step, height: height - ROW - 1, rx: 2 });
    const width = Math.max(left(columns.length), left(missed.length) + 180) + 1;
    const viewBox = `0 0 ${width} ${height}`; // paper can't scroll, so there it is squeezed
    const svg = shape("svg", { width, height, viewBox, preserveAspectRatio: "none", "aria-hidden": true });
    svg.append(...STATES.map((state, i) => shape("path", { class: state, d: paths[i].join("") })), cursor);
    const caught = rest.some((fault) => fault.verdicts[0] === "undecided") ? "caught or undecided" : "caught";
    if (missed.length) svg.append(shape("text", { class: "warning", x: 1, y: 14 }, count(missed.length, "survivor")));
    if (rest.length) svg.append(shape("text", { x: left(missed.length) + 1, y: 14 }, `${rest.length} ${caught}`));
    frame.replaceChildren(svg);

    let chosen = 0;
    function choose(column) {
      chosen = Math.max(0, Math.min(columns.length - 1, column));
      cursor.setAttribute("x", left(chosen));
      frame.scrollLeft = Math.max(left(chosen) + step + 1 - frame.clientWidth, Math.min(frame.scrollLeft, left(chosen)));
      byId("matrix-fault").replaceChildren(faultCard(data, columns[chosen], 0));
    }
    svg.onclick = (event) => {
      const x = event.clientX - svg.getBoundingClientRect().left;
      choose(Math.floor((x < left(missed.length) ? Math.min(x, missed.length * step - 1) : x - gap) / step));
    };
    frame.onkeydown = (event) => {
      const column = { ArrowLeft: chosen - 1, ArrowRight: chosen + 1, Home: 0, End: Infinity }[event.key];
      if (column === undefined) return;
      event.preventDefault();
      choose(column);
    };
    choose(0);
  }

  select.onchange = all.onchange = draw;
  draw();
}
