"use strict";
// The data, and what the reader has chosen. Names and labels only ever become text nodes.
//
// The shared scripts are followed by a page's own, which defines fetchSheet. A page with a map also defines
// neighboursOf, alikeTo and revealMap, and calls startPage.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
/** Every image's number, through each cluster in turn from its most typical member. */
const everyone = data.order ?? data.ids.map((_, i) => i);
const count = (n) => n.toLocaleString("en");
const counted = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const amount = (value, unit, digits = 3) => `${value.toLocaleString("en", { maximumSignificantDigits: digits })} ${unit}`.trim();
const labelName = (code) => data.labelNames[code] ?? "(no label)";
const colourOf = (code) => (code < 0 ? "#dde2e8" : data.palette[code % data.palette.length]);
const narrow = matchMedia("(max-width: 860px)");

const state = {
  view: "original",
  channel: -1, // all of them
  contrast: 0,
  stretch: data.look.stretch,
  colour: "cluster",
  current: null, // the image in the side panel
  selection: new Set(),
  keepsSelection: false, // whether looking at an image leaves a selection of several as it is
  dropped: null, // or the images of the last such selection that was replaced
  gathered: null, // or the images that the side panel lists in its place: {name, images}
  focus: null, // or the images that stand out on the map: {name, members: Set}
  panel: !narrow.matches,
};
const watchers = [];

/** Call `react` whenever one of `keys` changes. "labels" and "thumbnails" announce changes outside `state`. */
function watch(keys, react) {
  watchers.push({ keys, react });
}

function update(changes) {
  Object.assign(state, changes);
  for (const { keys, react } of watchers) if (keys.some((key) => key in changes)) react(changes);
}

function describe(i) {
  return data.label ? `${data.ids[i]}\n${labelName(data.label[i])}` : data.ids[i];
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function listFacts(list, facts) {
  list.replaceChildren(...facts.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]));
}

function dot(colour) {
  const made = element("span", { className: "dot" });
  made.style.background = colour;
  return made;
}

/** Replace the children of `parent`. If a button in it had the focus, the one in its place gets it. */
function refill(parent, children) {
  const buttons = () => [...parent.querySelectorAll("button")];
  const place = buttons().indexOf(document.activeElement);
  parent.replaceChildren(...children);
  if (place >= 0) (buttons()[place] ?? buttons().at(-1))?.focus({ preventScroll: true });
}

/** Save a table of one column, whose cells a spreadsheet will not run. */
function downloadIds(name, ids) {
  const escaped = (id) => (/^'*(\s*[=+\-@]|[\t\r])/.test(id) && !/^[+-]\d+(\.\d+)?$/.test(id) ? `'${id}` : id);
  const quoted = (id) => (/[,;"\t\r\n]|^\s|\s$/.test(id) ? `"${id.replaceAll('"', '""')}"` : id);
  const text = ["id", ...ids.map((id) => quoted(escaped(id))), ""].join("\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  element("a", { href, download: `${name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
