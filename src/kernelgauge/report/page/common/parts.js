// What both pages are made of. A user's text only ever becomes text nodes.

const FIRST_SHOWN = 10;
const MORE_SHOWN = 50;
const COPIED_FOR_MS = 1500;

const byId = (id) => document.getElementById(id);
const count = (number, word) => `${number.toLocaleString("en")} ${word}${number === 1 ? "" : "s"}`;
const quoted = (word) => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
const naturally = new Intl.Collator("en", { numeric: true }).compare;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function link(text, section, choices) {
  return Object.assign(element("a", text), { href: `#${section}?${new URLSearchParams(choices)}` });
}

// As pages.py packs it.
async function unpack() {
  const binary = atob(byId("payload").textContent);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

// Each choice is a value and its words.
function offer(select, choices) {
  for (const [value, text] of choices) select.add(new Option(text, value));
}

function offerDistinct(select, values) {
  offer(select, [["", "All"], ...[...new Set(values)].sort(naturally).map((each) => [each, each])]);
}

// A copy of a template, and a way to find its parts.
function fromTemplate(id) {
  const made = byId(id).content.firstElementChild.cloneNode(true);
  return [made, (name) => made.querySelector(`[data-part="${name}"]`)];
}

// Whether all the words of a search are among an item's.
function searchFor(typed, wordsOf) {
  const wanted = typed.toLowerCase().split(/\s+/).filter(Boolean);
  return (item) => wanted.every((word) => (item.searched ??= wordsOf(item).join(" ").toLowerCase()).includes(word));
}

// A long list is drawn a few at a time.
function showPaged(list, more, items, draw, first = FIRST_SHOWN) {
  function extend(by) {
    const drawn = items.slice(list.children.length, list.children.length + by).map(draw);
    list.append(...drawn);
    const left = items.length - list.children.length;
    more.hidden = !left;
    more.textContent = `Show ${Math.min(left, MORE_SHOWN)} more (${left.toLocaleString("en")} not shown)`;
    return drawn;
  }
  more.onclick = () => extend(MORE_SHOWN)[0].querySelector("a, button")?.focus({ preventScroll: true });
  list.replaceChildren();
  extend(first);
}

// A Copy button takes the code that is beside it.
document.addEventListener("click", async ({ target: button }) => {
  if (!button.matches("button.copy")) return;
  const code = button.parentElement.querySelector("code");
  const copied = await navigator.clipboard?.writeText(code.textContent).then(() => true, () => false);
  if (!copied) getSelection().selectAllChildren(code);
  button.textContent = copied ? "Copied" : "Selected";
  clearTimeout(button.timer);
  button.timer = setTimeout(() => (button.textContent = "Copy"), COPIED_FOR_MS);
});
