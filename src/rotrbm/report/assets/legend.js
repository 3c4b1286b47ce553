// What colours the map's tiles, and the legend that says so.

// Viridis from low to high, as in the overlays.
const RAMP = [
  [68, 1, 84], [71, 45, 123], [59, 82, 139], [44, 114, 142], [33, 145, 140], [40, 174, 128], [94, 201, 98], [173, 220, 48], [253, 231, 37],
];
const LONGEST_LEGEND = 48;

function rampColour(share) {
  const at = Math.min(Math.max(share || 0, 0), 0.999) * (RAMP.length - 1), k = Math.floor(at);
  return `rgb(${RAMP[k].map((value, c) => Math.round(value + (RAMP[k + 1][c] - value) * (at - k)))})`;
}

/** `codes` and `names` are functions, because labels change. The code -1 is no group. */
function byGroup(title, codes, names, prefix = "") {
  return { title, codes, names, prefix, of: (i) => colourOf(codes()[i]) };
}

function byNumber(title, values, unit) {
  const sorted = Float64Array.from(values.filter(Number.isFinite)).sort();
  const [low, high] = [0.02, 0.98].map((share) => sorted[Math.floor(share * sorted.length)]);
  const of = (i) => (values[i] === null ? colourOf(-1) : rampColour((values[i] - low) / (high - low)));
  return { title, low, high, least: sorted[0], most: sorted.at(-1), unit, of };
}

const colourings = {
  cluster: byGroup("cluster", () => data.cluster, () => data.clusters.map((_, k) => String(k)), "Cluster "),
  ...(data.label && { label: byGroup("label", () => data.label, () => data.labelNames) }),
  ...(data.source && { source: byGroup(data.source.noun, () => data.source.codes, () => data.source.names) }),
  ...(data.outlier && { outlier: byNumber("outlier score", data.outlier, "") }),
  ...(data.size && { size: byNumber("size", data.size, "px") }),
  ...Object.fromEntries((data.measurements ?? []).map(({ name, title, values, unit }) => [name, byNumber(title, values, unit)])),
};

function rampLegend({ low, high, least, most, unit }) {
  const ramp = element("span", { className: "ramp" });
  const text = (value) => amount(value, unit);
  ramp.style.background = `linear-gradient(to right, ${RAMP.map((rgb) => `rgb(${rgb})`)})`;
  const note = least < low || most > high ? `Clipped: the values run from ${text(least)} to ${text(most)}.` : "";
  return [(least < low ? "≤ " : "") + text(low), ramp, (most > high ? "≥ " : "") + text(high), element("span", { className: "muted note" }, note)];
}

let wholeLegend = false;

function groupLegend({ codes, names, prefix }) {
  const groups = [...names().entries(), ...(codes().includes(-1) ? [[-1, labelName(-1)]] : [])];
  const chips = groups.slice(0, wholeLegend ? undefined : LONGEST_LEGEND).map(([k, name]) => {
    const title = prefix + name, pressed = state.focus?.name === title;
    const onclick = () => update({ focus: pressed ? null : { name: title, members: new Set(everyone.filter((i) => codes()[i] === k)) } });
    return element("button", { className: "chip", ariaPressed: pressed, title, onclick }, dot(colourOf(k)), name);
  });
  const onclick = () => {
    wholeLegend = true;
    showLegend();
  };
  const more = groups.length - chips.length;
  return more ? [...chips, element("button", { className: "link", onclick }, `and ${count(more)} more`)] : chips;
}

function showLegend() {
  const colouring = colourings[state.colour];
  byId("colour").value = state.colour;
  refill(byId("legend"), colouring.names ? groupLegend(colouring) : rampLegend(colouring));
}

function startLegend() {
  byId("colour").append(...Object.entries(colourings).map(([value, { title }]) => element("option", { value }, title)));
  byId("colour").onchange = (event) => update({ colour: event.target.value });
  byId("focus").onclick = () => {
    update({ focus: null });
    byId("map").focus();
  };
  byId("focus-select").onclick = () => gather(state.focus.name, [...state.focus.members]);
  watch(["colour", "focus", "labels"], showLegend);
  watch(["focus"], ({ focus }) => {
    byId("focus").hidden = byId("focus-select").hidden = !focus?.members.size;
    if (focus) byId("focus").replaceChildren(element("span", { className: "clipped" }, focus.name), `: ${count(focus.members.size)} ×`);
  });
}
