// Every choice is kept in the address, as #section?name=value, so that a link, a reload and Back all work.
// It is after the #, which no server sees: a page may be served from a signed address.

const views = [];
let typingIn = null; // a search is one step back, however many keys it took

function parseAddress(hash) {
  const [section, ...query] = hash.slice(1).split("?");
  return { section, choices: new URLSearchParams(query.join("?")) };
}

function writeAddress(section, choices, method = "pushState") {
  history[method]({}, "", `#${section}${String(choices) && "?"}${choices}`);
}

const isTick = (control) => control.type === "checkbox";
const choiceOf = (control) => (isTick(control) ? (control.checked ? "yes" : "") : control.value);
const usualOption = (select) => select.querySelector("[selected]") ?? select.options[0];
const usualOf = (control) => (control.options ? usualOption(control).value : control.defaultValue);

// `draw` is called whenever a named control of the form changes, by hand or by the address.
function keepInAddress(form, draw) {
  const controls = [...form.elements].filter((each) => each.name);
  let drawn = null;
  function redraw() {
    const chosen = JSON.stringify(controls.map(choiceOf));
    if (chosen !== drawn) draw();
    drawn = chosen;
  }
  function restore(choices) {
    for (const control of controls) {
      const value = choices.get(control.name) ?? usualOf(control);
      if (isTick(control)) control.checked = value === "yes";
      else control.value = value;
      if (control.selectedIndex < 0) control.value = usualOf(control); // the link was to another run's page
    }
    redraw();
  }
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = ({ target }) => {
    redraw();
    const { choices } = parseAddress(location.hash);
    for (const control of controls) {
      if (choiceOf(control) === usualOf(control)) choices.delete(control.name);
      else choices.set(control.name, choiceOf(control));
    }
    writeAddress(form.closest("section").id, choices, target === typingIn ? "replaceState" : "pushState");
    typingIn = target.options || isTick(target) ? null : target;
  };
  views.push({ names: controls.map((each) => each.name), restore });
}

// The script makes the page longer, so the browser's own jump to a section would land above it.
function followAddress(scroll) {
  const { section, choices } = parseAddress(location.hash);
  typingIn = null;
  for (const view of views) view.restore(choices);
  if (scroll) byId(section)?.scrollIntoView();
}

// A link within the page sets anew the forms that it names a choice of, and leaves the others as they are.
document.addEventListener("click", (event) => {
  const target = event.target.closest('a[href^="#"]');
  if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const [wanted, { choices }] = [parseAddress(target.hash), parseAddress(location.hash)];
  for (const { names } of views) {
    if (names.some((name) => wanted.choices.has(name))) names.forEach((name) => choices.delete(name));
  }
  for (const [name, value] of wanted.choices) choices.set(name, value);
  writeAddress(wanted.section, choices);
  followAddress(true);
});

function start() {
  document.body.classList.add("scripts-run");
  onpopstate = (event) => followAddress(!event.state); // on Back, the browser knows where the reader was
  followAddress(true);
  document.body.dataset.ready = "";
}
