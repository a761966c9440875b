// The page's data, and one fault as a card. A run's text only ever becomes text nodes.

const byId = (id) => document.getElementById(id);
const count = (number, word) => `${number.toLocaleString("en")} ${word}${number === 1 ? "" : "s"}`;
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// As payload.py packs it.
async function unpack() {
  const binary = atob(byId("payload").textContent);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  const data = await new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
  const text = (place) => data.texts[place];
  for (const problem of data.problems) {
    problem.faults = problem.faults.map(([id, words, verdicts, cells]) => {
      const [rule, secondRule, family, place, diff, input, failure] = words.map(text);
      return { id, problem: problem.name, lacks: problem.lacks, rule, secondRule, family, place, diff, input, failure, verdicts: verdicts.map(text), cells };
    });
  }
  return data;
}

// A verdict is "caught", "undecided", or the reason for a miss.
const isMiss = (verdict) => verdict !== "caught" && verdict !== "undecided";

// Where one line replaces another, the tokens that differ are marked.
function diffLines(diff) {
  const lines = diff.split("\n");
  const paired = lines.length === 2 && lines[0][0] === "-" && lines[1][0] === "+";
  const tokens = lines.map((line) => line.slice(1).match(/\w+|[^]/gu) ?? []);
  let [before, after] = [0, 0];
  if (paired) {
    const [old, changed] = tokens;
    const shorter = Math.min(old.length, changed.length);
    while (before < shorter && old[before] === changed[before]) before++;
    while (after < shorter - before && old.at(-1 - after) === changed.at(-1 - after)) after++;
  }
  return lines.map((line, i) => {
    const shown = element(line[0] === "-" ? "del" : "ins", paired ? line[0] : line);
    const part = (start, end) => tokens[i].slice(start, end).join("");
    const end = tokens[i].length - after;
    if (paired) shown.append(part(0, before), element("mark", part(before, end)), part(end));
    return shown;
  });
}

// A packed run lacks the problem's source, and a solution that a user brought.
function exportCommand(run, { id, lacks }) {
  const from = lacks === "solution" ? "AUDIT_FOLDER" : quoted(run);
  return `kernelgauge export ${from} ${quoted(id)}${lacks === "problem" ? " --problems PROBLEMS" : ""} --out mutant.py`;
}

function faultCard(data, fault, checker) {
  const card = byId("fault").content.firstElementChild.cloneNode(true);
  const part = (name) => card.querySelector(`[data-part="${name}"]`);
  const [verdict, name] = [fault.verdicts[checker], data.protocols[checker]];
  const others = data.protocols.filter((_, i) => fault.verdicts[i] === "caught");
  const caughtBy = data.protocols.length > 1 ? ` ${others.length ? `Caught by ${others.join(", ")}` : "No checker here catches it"}.` : "";
  const summary = (rule) => (Object.hasOwn(data.rules, rule) ? data.rules[rule] : `made by the rule ${rule}`);
  const texts = {
    problem: fault.problem,
    rule: fault.secondRule ? `${fault.rule} + ${fault.secondRule}` : fault.rule,
    family: fault.secondRule ? "two places" : fault.family,
    place: fault.place,
    change: [fault.rule, fault.secondRule].filter(Boolean).map(summary).join("; and "),
    witness: `On ${fault.input}, ${fault.failure}.`,
    outcome: isMiss(verdict) ? "Why it survived" : "Verdict",
    reason: isMiss(verdict) ? sentence(data.reasons[verdict]) + caughtBy : `${name}: ${verdict}.`,
    command: exportCommand(data.run, fault),
  };
  for (const [key, text] of Object.entries(texts)) part(key).textContent = text;
  part("diff").append(...(fault.diff ? diffLines(fault.diff) : ["This run doesn't hold the changed lines."]));
  part("copy").onclick = async () => {
    getSelection().selectAllChildren(part("command"));
    const copied = await navigator.clipboard?.writeText(texts.command).then(() => true, () => false);
    part("copy").textContent = copied ? "Copied" : "Selected";
  };
  return card;
}
