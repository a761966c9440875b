// The page's data, and one fault as a card.

const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
const familyOf = (fault) => (fault.secondRule ? "two places" : fault.family);

// A verdict is "caught", "undecided", "always_rejected", or the reason for a miss.
const isMiss = (verdict) => !["caught", "undecided", "always_rejected"].includes(verdict);

// As payload.py packs it.
async function unpackFaults() {
  const data = await unpack();
  const text = (place) => data.texts[place];
  data.problems.sort((a, b) => naturally(a.name, b.name));
  for (const problem of data.problems) {
    problem.inputs = problem.inputs.map(([words, poisoned, owners]) => ({ words: text(words), poisoned, owners: text(owners) }));
    problem.faults = problem.faults.map(([id, words, verdicts, cells]) => {
      const [rule, secondRule, family, place, diff, input, failure] = words.map(text);
      return { id, problem: problem.name, lacks: problem.lacks, mend: problem.mends?.[id], rule, secondRule, family, place, diff, input, failure, verdicts: verdicts.map(text), cells };
    });
  }
  return data;
}

// Where one line replaces another, the tokens that differ are marked.
function marked(line, other) {
  const [own, others] = [line, other].map((each) => each.match(/\w+|[^]/gu) ?? []);
  const shorter = Math.min(own.length, others.length);
  let [before, after] = [0, 0];
  while (before < shorter && own[before] === others[before]) before++;
  while (after < shorter - before && own.at(-1 - after) === others.at(-1 - after)) after++;
  const part = (start, end) => own.slice(start, end).join("");
  return [part(0, before), element("mark", part(before, own.length - after)), part(own.length - after)];
}

// Each line is its sign, its number, a tab and its text.
function diffLines(diff) {
  const lines = diff.split("\n").map((line) => line.match(/^(.)(\d*)\t([^]*)/).slice(1));
  const signs = `  ${lines.map(([sign]) => sign).join("")}  `;
  const opensPair = (i) => /^[^-]-\+[^+]/.test(signs.slice(i + 1));
  return lines.map(([sign, number, text], i) => {
    const shown = element({ "-": "del", "+": "ins" }[sign] ?? "span", "");
    const partner = opensPair(i) ? lines[i + 1] : opensPair(i - 1) ? lines[i - 1] : null;
    shown.dataset.margin = sign === "~" ? "⋮  " : `${number} ${sign}`;
    shown.append(...(partner ? marked(text, partner[2]) : [text]));
    return shown;
  });
}

// A packed run lacks the problem's source, and a solution that a user brought. The reader says where they are.
function showCommands(data, card) {
  const { id, lacks, problem } = card.fault;
  const file = `mutant${problem.match(/\.(cu|cuh|hip|cpp)$/)?.[0] ?? ".py"}`;
  const typed = (name) => byId("places").elements[name].value.trim();
  const run = lacks === "solution" ? typed("audit") : data.run;
  const problems = lacks === "problem" ? ["--problems", typed("problems") || "."] : [];
  for (const [name, more] of [["reproduce", data.pool], ["export", ["--out", file]]]) {
    const code = card.querySelector(`[data-part="${name}"]`);
    const words = ["kernelgauge", name, run, id, ...problems, ...more];
    if (code) code.textContent = run ? words.map(quoted).join(" ") : "# Name the audit's folder, above the list of survivors.";
  }
}

function verdictOn(data, fault, checker) {
  const [verdict, { name, real }] = [fault.verdicts[checker], data.checkers[checker]];
  if (verdict === "always_rejected") return sentence(data.reasons[verdict]);
  if (!isMiss(verdict)) return `${name}: ${real && verdict === "undecided" ? "not run on this one" : verdict}.`;
  const others = data.checkers.filter((_, i) => fault.verdicts[i] === "caught").map((each) => each.name);
  const caughtBy = others.length ? ` Caught by ${others.join(", ")}.` : " No checker here catches it.";
  const unpoisoned = verdict === "tolerance" && fault.input.endsWith("poisoned memory") ? "with memory that holds no NaN, and " : "";
  return sentence(unpoisoned + data.reasons[verdict]) + (data.checkers.length > 1 ? caughtBy : "");
}

function faultCard(data, fault, checker) {
  const [card, part] = fromTemplate("fault");
  const summary = (rule) => (Object.hasOwn(data.rules, rule) ? data.rules[rule] : `made by the rule ${rule}`);
  const texts = {
    problem: fault.problem,
    rule: fault.secondRule ? `${fault.rule} + ${fault.secondRule}` : fault.rule,
    family: familyOf(fault),
    place: fault.place,
    change: [fault.rule, fault.secondRule].filter(Boolean).map(summary).join("; and "),
    witness: `On ${fault.input}, ${fault.failure}.`,
    outcome: isMiss(fault.verdicts[checker]) ? "Why it survived" : "Verdict",
    reason: verdictOn(data, fault, checker),
  };
  for (const [key, text] of Object.entries(texts)) part(key).textContent = text;
  if (part("mend")) part("mend").textContent = fault.mend ? sentence(fault.mend) : "None is needed.";
  part("diff").append(...(fault.diff ? diffLines(fault.diff) : [element("span", "This run doesn't hold the changed lines.")]));
  showCommands(data, Object.assign(card, { fault }));
  return card;
}
