// The header's controls, and the keys that work anywhere.

/** From a key to what it does. */
const shortcuts = {};

/** Whether a key belongs to a text box, a menu or a dialog. */
function isTyping({ target }) {
  return Boolean(target.closest("input:not([type=range], [type=checkbox]), select, dialog[open]"));
}

function startDisplay() {
  const { channels } = look, menu = byId("channel");
  const names = [look.colour ? "Colour" : "Overlay", ...channels.map(({ name }) => name)];
  menu.append(...names.map((name, k) => element("option", { value: k - 1 }, name)));
  menu.hidden = channels.length < 2;
  menu.onchange = () => update({ channel: Number(menu.value) });
  shortcuts.c = () => menu.hidden || update({ channel: ((state.channel + 2) % names.length) - 1 });
  byId("contrast").oninput = (event) => update({ contrast: event.target.valueAsNumber });
  byId("contrast").ondblclick = (event) => update({ contrast: (event.target.valueAsNumber = 0) });
  byId("stretch").checked = state.stretch;
  byId("stretch").onchange = (event) => update({ stretch: event.target.checked });
  byId("display-toggle").onclick = ({ target }) => (target.ariaExpanded = target.ariaExpanded !== "true");
  const switches = document.querySelectorAll("[data-view]");
  for (const button of switches) button.onclick = () => update({ view: button.dataset.view });
  watch(["view"], () => switches.forEach((button) => (button.ariaPressed = button.dataset.view === state.view)));
  watch(["channel"], () => (menu.value = state.channel));
}

function startKeys() {
  addEventListener("keydown", (event) => {
    const act = shortcuts[event.key.toLowerCase()];
    if (event.key === "Escape" && !event.target.closest("dialog") && isTyping(event)) return event.target.blur();
    if (!act || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey || isTyping(event)) return;
    event.preventDefault();
    act();
  });
}

/** A link to a section only scrolls. An entry in the history would stand in the way back to the previous image. */
function startSectionLinks() {
  for (const link of document.querySelectorAll("nav a[href^='#']")) {
    link.onclick = (event) => {
      const section = Object.assign(byId(link.hash.slice(1)), { tabIndex: -1 });
      event.preventDefault();
      section.scrollIntoView();
      section.focus({ preventScroll: true });
    };
  }
}
