"use strict";
// The data, what the reader has chosen, and thumbnails. Names and labels only ever become text nodes.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const everyone = data.ids.map((_, i) => i);
const count = (n) => n.toLocaleString("en");
const labelName = (code) => data.labelNames[code] || "(no label)";

// `focus` is null, or the images that stand out on the map: {name, members: Set}.
const state = { view: "original", colour: "cluster", selected: 0, focus: null };
const watchers = [];

/** Call `react` whenever one of `keys` changes. */
function watch(keys, react) {
  watchers.push({ keys, react });
}

function update(changes) {
  Object.assign(state, changes);
  for (const { keys, react } of watchers) if (keys.some((key) => key in changes)) react();
}

function focusOn(name, belongs) {
  update({ focus: { name, members: new Set(everyone.filter(belongs)) } });
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function dot(colour) {
  const made = element("span", { className: "dot" });
  made.style.background = colour;
  return made;
}

const sheets = {};

async function loadSheets() {
  for (const [view, sources] of Object.entries(data.atlas.views)) {
    const load = (src) => new Promise((done) => element("img", { src, onload: (event) => done(event.target) }));
    sheets[view] = await Promise.all((await Promise.all(sources.map(load))).map((img) => createImageBitmap(img)));
  }
}

function drawThumbnail(context, i, view, x, y, side) {
  const { tile, columns } = data.atlas;
  const place = i % columns ** 2;
  // Half a pixel in from the edge, or smoothing would bring in the next thumbnail.
  const left = (place % columns) * tile + 0.5, top = Math.floor(place / columns) * tile + 0.5;
  context.drawImage(sheets[view][Math.floor(i / columns ** 2)], left, top, tile - 1, tile - 1, x, y, side, side);
}

function paint(canvas, i, view) {
  drawThumbnail(canvas.getContext("2d"), i, view, 0, 0, canvas.width);
  return canvas;
}

function picture(i, view) {
  return paint(element("canvas", { width: data.atlas.tile, height: data.atlas.tile }), i, view);
}

function describe(i) {
  return data.label ? `${data.ids[i]}\n${labelName(data.label[i])}` : data.ids[i];
}

/** A thumbnail that follows the Original/Aligned switch, and selects its image when clicked. */
function tile(i, caption = "") {
  const onclick = () => update({ selected: i });
  const made = element("button", { className: "tile", title: describe(i), onclick }, picture(i, state.view), caption);
  made.dataset.image = i;
  return made;
}
