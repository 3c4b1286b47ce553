// The fields and cells of a comparison, as _packing.py stores them: unpacked when first needed, and drawn
// with their outlines in the chosen channel and contrast.

const MOST_UNPACKED = 60, MOST_COMPOSED = 40;
const unpacked = new Map(); // from a replicate to the promise of its pictures
const composed = new Map();
state.outlines = look.cutouts ? "plain" : "none";

/** `make()`, or what it gave before. The map forgets what was used longest ago. */
function remembered(map, most, key, make) {
  const value = map.get(key) ?? make();
  map.delete(key);
  map.set(key, value);
  if (map.size > most) map.delete(map.keys().next().value);
  return value;
}

function shape(tag, attributes = {}, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function inflated(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

/** From each label to the SVG path along the edges of its pixels. Runs come as steps, by label and by row. */
function outlinesOf([labelSteps, rowSteps, startSteps, endSteps] = [[]]) {
  const edges = new Map(); // from a label to a map from a row to where its runs start and end
  let label = 0, row = 0, start = 0, end = 0;
  labelSteps.forEach((step, k) => {
    [label, row, start, end] = [label + step, row + rowSteps[k], start + startSteps[k], end + endSteps[k]];
    if (!edges.has(label)) edges.set(label, new Map());
    edges.get(label).set(row, [...(edges.get(label).get(row) ?? []), start, end]);
  });
  const path = (rows) => [...new Set([...rows.keys()].flatMap((y) => [y, y + 1]))].map((y) => {
    // Sorted together, the edges of two rows bound, pair by pair, the stretches where the rows differ.
    const own = rows.get(y) ?? [], both = [...own, ...(rows.get(y - 1) ?? [])].sort((a, b) => a - b);
    const level = both.map((x, k) => (k % 2 && x > both[k - 1] ? `M${both[k - 1]} ${y}H${x}` : ""));
    return level.join("") + own.map((x) => `M${x} ${y}v1`).join("");
  }).join("");
  return new Map([...edges].map(([number, rows]) => [number, path(rows)]));
}

async function unpack(stored, replicate, number) {
  const [objects, ...bitmaps] = await Promise.all([inflated(stored.objects), ...stored.planes.map(bitmapOf)]);
  const outlines = outlinesOf(objects.runs);
  const picture = { ...stored, key: `${replicate} ${number}`, bitmaps, ranges: stored.ranges.map((range) => [range]) };
  picture.around = [...outlinesOf(objects.around).values()].join("");
  picture.cells = (objects.ids ?? []).map((id, k) => {
    const [x, y, side] = objects.boxes.map((column) => column[k]);
    const box = [Math.round(x - side / 2), Math.round(y - side / 2), side, side];
    return { id, replicate, picture, box, rank: objects.ranks[k], score: objects.scores?.[k], outline: outlines.get(k + 1) };
  });
  return picture;
}

/** A replicate's `fields`, and its `cells` that can be shown at a useful size, in the order of their scores. */
function picturesOf(replicate) {
  return remembered(unpacked, MOST_UNPACKED, replicate, async () => {
    const all = await Promise.all(data.pictures[replicate].map((stored, number) => unpack(stored, replicate, number)));
    const cells = all.filter(({ name, full }) => full || !name).flatMap((picture) => picture.cells);
    return { fields: all.filter(({ name }) => name), cells: cells.sort((a, b) => a.rank - b.rank) };
  });
}

/** A cell is a part of a picture, whose range may be far wider than its own. */
function stretchCanvas(context) {
  const image = context.getImageData(0, 0, context.canvas.width, context.canvas.height), levels = image.data;
  const shown = levels.filter((_, at) => at % 4 < 3 && levels[at - (at % 4) + 3]);
  const low = shown.reduce((a, b) => Math.min(a, b), 255), high = shown.reduce((a, b) => Math.max(a, b), 0);
  for (let at = 0; at < levels.length && high > low; at++) if (at % 4 < 3) levels[at] = (255 * (levels[at] - low)) / (high - low);
  context.putImageData(image, 0, 0);
}

function paintView(canvas) {
  const { picture, box, channel = state.channel, isCell } = canvas.shows, shown = picture.blended ? -1 : channel;
  const key = `${picture.key} ${shown} ${state.contrast} ${state.stretch}`;
  const bitmap = remembered(composed, MOST_COMPOSED, key, () => compose({ sheet: picture, place: 0 }, shown, state.stretch));
  const context = canvas.getContext("2d");
  context.drawImage(bitmap, -box[0], -box[1]);
  if (isCell && state.stretch) stretchCanvas(context);
}

const scoreText = (score) => (Math.abs(score) < 0.005 ? 0 : score).toFixed(2).replace("-", "−");
const outlineColour = (score) => `hsl(${200 - 165 * Math.min(Math.max(score, 0), 1)} 100% 62%)`;

function outlineOf({ outline, score }) {
  const path = shape("path", { class: "outline", d: outline });
  if (Number.isFinite(score)) path.style.setProperty("--by-score", outlineColour(score));
  return path;
}

/** The `box` of a picture, under the outlines of `cells`. It follows the display controls, but for a given `channel`. */
function view(picture, box, cells, { channel, isCell } = {}) {
  const canvas = element("canvas", { width: box[2], height: box[3], shows: { picture, box, channel, isCell } });
  const lines = shape("svg", { viewBox: box.join(" "), "aria-hidden": true }, ...cells.filter(({ outline }) => outline).map(outlineOf));
  if (picture.around && !isCell) lines.prepend(shape("path", { class: "around", d: picture.around }));
  paintView(canvas);
  return element("span", { className: "view" }, canvas, lines);
}

const fieldView = (picture) => view(picture, [0, 0, ...picture.size], picture.cells);
const cellView = (cell, channel) => view(cell.picture, cell.box, [cell], { channel, isCell: true });

/** Fill `parent` with each channel's colour and range. Its buttons show one channel alone, or all. */
function channelKey(parent) {
  const rgb = (tint) => `rgb(${tint.map((share) => 255 * share)})`;
  const range = (k) => look.ends[k].map((end) => amount(end, "")).join(" to ");
  const button = (channel, title, ...children) =>
    element("button", { className: "chip", title, value: channel, onclick: () => update({ channel: state.channel === channel ? -1 : channel }) }, ...children);
  if (look.channels.length > 1 && !look.colour) {
    const short = (name) => name.replace(/^Channel (?!\d+$)/, "");
    parent.append(...look.channels.map(({ name, tint }, k) => button(k, `Show only this channel. It spans ${range(k)}.`, dot(rgb(tint)), short(name))));
  }
  if (look.cutouts) {
    const word = look.cutouts === "points" ? "Rings" : "Outlines";
    const choices = { plain: word, ...(data.histograms && { score: `${word} by score` }), none: `No ${word.toLowerCase()}` };
    const options = Object.entries(choices).map(([value, text]) => element("option", { value }, text));
    parent.append(element("select", { ariaLabel: word, onchange: ({ target }) => update({ outlines: target.value }) }, ...options));
    parent.append(element("span", { className: "small by-score" }, dot(outlineColour(0)), "0 ", dot(outlineColour(0.5)), "0.5 ", dot(outlineColour(1)), "1"));
  }
  parent.append(element("span", { className: "small scale" }));
}

watch(DISPLAY, () => document.querySelectorAll(".view canvas").forEach(paintView));
watch(["channel", "stretch", "outlines"], () => {
  document.body.dataset.outlines = state.outlines;
  for (const menu of document.querySelectorAll(".key select")) menu.value = state.outlines;
  for (const chip of document.querySelectorAll(".key .chip")) chip.ariaPressed = Number(chip.value) === state.channel;
  for (const note of document.querySelectorAll(".key .scale")) note.textContent = state.stretch ? "Each picture in its own range" : "All pictures on one scale";
});
