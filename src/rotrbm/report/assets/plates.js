// The live figures of a comparison: the heat map of one plate, the sheet of all, and the dots of the plots.

const NO_VALUE = "#eceff3";
const rowName = (row) => (row < 26 ? "" : "A") + String.fromCharCode(65 + (row % 26));

function heatOf(i) {
  const { values, range: [low, high] } = state.measure, share = Math.min(Math.max((values[i] - low) / (high - low), 0), 1);
  return values[i] === null ? NO_VALUE : data.ramp[Math.round(share * (data.ramp.length - 1))];
}

const marksOf = (i) => [["", "negative", "positive"][data.role[i]], hitRanks.has(i) && "hit", i in data.flags && "flagged"].filter(Boolean);

function drawPlateKey() {
  const { range, values } = state.measure, ramp = element("span", { className: "ramp" });
  ramp.style.background = `linear-gradient(to right, ${data.ramp})`;
  const [low, high] = range.map((end) => valueText(state.measure, end)), margin = (range[1] - range[0]) / 100;
  const beyond = (sign, end, word) => (values.some((value) => value !== null && sign * (value - end) > margin) ? word : "");
  const present = new Set(everyone.flatMap(marksOf));
  const words = { negative: present.has("positive") ? "negative" : "control", positive: "positive", hit: "hit", flagged: "flagged field" };
  const marks = Object.entries(words).filter(([mark]) => present.has(mark));
  byId("plate-key").replaceChildren(
    element("span", { className: "range" }, beyond(-1, range[0], "≤ ") + low, ramp, beyond(1, range[1], "≥ ") + high),
    ...marks.map(([mark, word]) => element("span", {}, element("span", { className: `mark ${mark}` }), word)),
  );
}

function startPlate(wellsOf) {
  const grid = byId("plate"), [rows, columns] = data.shape;
  const stopAt = rove(grid, ".well", (well) => update({ current: well.replicate }));
  let shown = null, wells = new Map();
  grid.style.setProperty("--columns", columns);
  grid.dataset.size = columns > 24 ? "1536" : columns > 12 ? "384" : "96";

  function build(plate) {
    const well = (i) => element("button", { className: ["well", ...marksOf(i)].join(" "), replicate: i });
    wells = new Map(wellsOf[plate].map((i) => [data.places[i], well(i)]));
    const heading = (text, kind, k) => element("span", { className: `${kind} ${k % 4 ? (k % 2 ? "minor" : "middle") : ""}` }, text);
    const across = (make) => Array.from({ length: columns }, (_, column) => make(column));
    grid.replaceChildren(element("span"), ...across((column) => heading(column + 1, "column", column)));
    for (let row = 0; row < rows; row++) {
      grid.append(heading(rowName(row), "row", row), ...across((column) => wells.get(row * columns + column) ?? element("span", { className: "unused" })));
    }
    byId("plate-name").textContent = data.plates[plate] || "Heat map";
  }

  function show({ measure }) {
    const plate = data.plate[state.current];
    if (plate !== shown) build(plate);
    for (const well of plate !== shown || measure ? wells.values() : []) {
      well.style.backgroundColor = heatOf(well.replicate);
      well.ariaLabel = [summaryOf(well.replicate), ...marksOf(well.replicate)].join(" · ");
    }
    shown = plate;
    const chosen = wells.get(data.places[state.current]);
    grid.querySelector("[aria-current]")?.removeAttribute("aria-current");
    chosen.ariaCurrent = true;
    stopAt(chosen);
  }

  grid.onclick = (event) => {
    if (!event.target.matches(".well")) return;
    openBy(event, event.target.replicate);
    event.target.scrollIntoView({ block: "nearest" }); // in a narrow window, the panel has just taken room
  };
  tipOver(grid, ({ target }) => target.matches(".well") && summaryOf(target.replicate));
  watch(["current", "measure"], show);
}

/** Each plate as a small picture, with one pixel for each well. */
function startSheet(wellsOf) {
  const [rows, columns] = data.shape;
  const plates = data.plates.map((name, plate) => {
    const canvas = element("canvas", { width: columns, height: rows });
    const nearest = (place) => wellsOf[plate].find((i) => data.places[i] === place);
    const under = ({ offsetX, offsetY, target }) =>
      target === canvas ? nearest(Math.floor((offsetY / canvas.clientHeight) * rows) * columns + Math.floor((offsetX / canvas.clientWidth) * columns)) : undefined;
    const button = element("button", { className: data.failed[plate] ? "failed" : "", title: name }, canvas, element("span", { className: "caption" }, name));
    button.same = () => nearest(data.places[state.current]) ?? wellsOf[plate][0];
    button.onclick = (event) => openBy(event, under(event) ?? button.same());
    tipOver(canvas, (event) => under(event) !== undefined && summaryOf(under(event)));
    return button;
  });
  byId("sheet").append(...plates);
  const stopAt = rove(byId("sheet"), "button", (button) => update({ current: button.same() }));
  watch(["current"], () => {
    plates.forEach((button, plate) => (button.ariaCurrent = plate === data.plate[state.current]));
    stopAt(plates[data.plate[state.current]]);
  });
  watch(["measure"], () => plates.forEach((button, plate) => {
    const context = button.firstChild.getContext("2d");
    for (const i of wellsOf[plate]) {
      context.fillStyle = heatOf(i);
      context.fillRect(data.places[i] % columns, Math.floor(data.places[i] / columns), 1, 1);
    }
  }));
}

function startHeatMap() {
  const wellsOf = data.plates.map(() => []), menu = byId("measure");
  for (const i of everyone) wellsOf[data.plate[i]].push(i);
  menu.append(...data.measures.map(({ label }) => element("option", {}, label)));
  menu.onchange = () => update({ measure: data.measures[menu.selectedIndex] });
  watch(["measure"], drawPlateKey);
  startPlate(wellsOf);
  if (data.plates.length > 1) startSheet(wellsOf);
}

/** Lay a panel over a figure's picture: a click takes the nearest dot, and the arrows go from dot to dot. */
function startPanel(figure, { name, box, spots: [replicates, xs, ys] }) {
  const place = (made, left, top) => Object.assign(made.style, { left: `${100 * left}%`, top: `${100 * top}%` });
  const panel = element("button", { className: "panel", ariaLabel: `${name}. The arrow keys go from dot to dot.` });
  const ring = element("span", { className: "ring" });
  Object.assign(place(panel, box[0], box[1]), { width: `${100 * box[2]}%`, height: `${100 * box[3]}%` });
  figure.append(panel, ring);

  function nearest({ clientX, clientY }) {
    const { x, y, width, height } = figure.getBoundingClientRect();
    const distances = xs.map((_, k) => Math.hypot(x + xs[k] * width - clientX, y + ys[k] * height - clientY));
    const least = distances.reduce((a, b) => Math.min(a, b), 24);
    return replicates[distances.indexOf(least)];
  }

  panel.onclick = (event) => {
    const i = event.detail ? nearest(event) : replicates[Math.max(replicates.indexOf(state.current), 0)];
    if (i === undefined) return;
    openBy(event, i);
    ring.scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  panel.onkeydown = (event) => {
    const steps = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1, Home: -Infinity, End: Infinity };
    if (!(event.key in steps) || event.altKey || !replicates.length) return;
    event.preventDefault();
    const at = replicates.indexOf(state.current) + steps[event.key];
    update({ current: replicates[Math.min(Math.max(at, 0), replicates.length - 1)] });
    ring.scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  tipOver(panel, (event) => nearest(event) !== undefined && summaryOf(nearest(event)));
  watch(["current"], () => {
    const at = replicates.indexOf(state.current);
    ring.hidden = at < 0;
    place(ring, xs[at], ys[at]);
  });
}
