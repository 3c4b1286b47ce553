// Thumbnails: their sheets are loaded when first needed, and drawn in the chosen channel and contrast.

const { look } = data;
const MOST_SHEETS = 400, MOST_DRAWN = 4000;
const DISPLAY = ["view", "channel", "contrast", "stretch"];

const stored = new Map(); // from "view number" to {sheet, place}, or to null while it loads
const loadedSheets = [];
const drawnThumbnails = new Map();
const wanted = new Map(); // from a view to the numbers that it lacks
const scratch = new OffscreenCanvas(look.tile, look.tile).getContext("2d", { willReadFrequently: true });
let loadingSheets = false;

/** A sheet's plane is the address of a picture, or a canvas. */
async function bitmapOf(plane) {
  const load = (src) => new Promise((done) => element("img", { src, onload: (event) => done(event.target) }));
  return createImageBitmap(typeof plane === "string" ? await load(plane) : plane);
}

async function addSheet(view, { numbers, planes, ranges }) {
  const bitmaps = await Promise.all(planes.map(bitmapOf));
  const sheet = { bitmaps, ranges, keys: numbers.map((i) => `${view} ${i}`) };
  sheet.keys.forEach((key, place) => stored.set(key, { sheet, place }));
  if (view !== "average" && loadedSheets.push(sheet) > MOST_SHEETS) {
    for (const key of loadedSheets.shift().keys) stored.delete(key);
  }
  update({ thumbnails: true });
}

/** One sheet at a time, the latest wishes first, so that what is on screen does not wait for what was. */
async function loadWanted() {
  while (wanted.size) {
    const [view, all] = [...wanted].at(-1);
    const numbers = all.splice(-64).filter((i) => !stored.get(`${view} ${i}`));
    if (!all.length) wanted.delete(view);
    if (!numbers.length) continue;
    const sheet = await fetchSheet(view, numbers);
    if (sheet) await addSheet(view, sheet);
    // A sheet may hold only some of them. After a failure they are asked for again when next drawn.
    for (const i of numbers) if (!stored.get(`${view} ${i}`)) sheet ? want(view, i) : stored.delete(`${view} ${i}`);
  }
  loadingSheets = false;
}

function want(view, i) {
  const numbers = wanted.get(view) ?? [];
  stored.set(`${view} ${i}`, null);
  wanted.delete(view);
  wanted.set(view, numbers);
  numbers.push(i);
  if (!loadingSheets) queueMicrotask(loadWanted);
  loadingSheets = true;
}

/** What the screen shows for each of the 256 stored levels, which run from `low` to `high`. */
function levels([low, high], floor, stretch) {
  const black = stretch ? Math.max(low, floor) : floor, white = stretch ? high : 1;
  const level = (k) => (white > black ? (low + (k / 255) * (high - low) - black) / (white - black) : low - floor);
  return new Float32Array(256).map((_, k) => 255 * Math.min(Math.max(level(k), 0), 1) ** (2 ** -state.contrast));
}

function compose({ sheet, place }, channel, stretch) {
  const { tile, columns, channels } = look;
  const [width, height] = sheet.size ?? [tile, tile]; // a close-up has its own
  if (scratch.canvas.width !== width || scratch.canvas.height !== height) Object.assign(scratch.canvas, { width, height });
  const out = new ImageData(width, height), to = out.data;
  const all = sheet.bitmaps.map((_, plane) => plane), planes = look.colour || channel < 0 ? all : [channel];
  const from = look.colour && channel >= 0 ? [channel, channel, channel] : [0, 1, 2];
  for (const plane of planes) {
    scratch.drawImage(sheet.bitmaps[plane], (place % columns) * tile, Math.floor(place / columns) * tile, width, height, 0, 0, width, height);
    const pixels = scratch.getImageData(0, 0, width, height).data;
    const { tint, floor } = planes.length > 1 ? channels[plane] : { tint: [1, 1, 1], floor: 0 };
    const shown = levels(sheet.ranges[plane][place], floor, stretch);
    for (let at = 0; at < to.length; at += 4) {
      for (let c = 0; c < 3; c++) to[at + c] += tint[c] * shown[pixels[at + from[c]]];
      to[at + 3] = 255;
    }
  }
  scratch.putImageData(out, 0, 0);
  return scratch.canvas.transferToImageBitmap();
}

/** Image `i` ready to draw, or null if its sheet is still to come. Averages are faint, so they are stretched. */
function thumbnail(i, view = state.view, channel = state.channel) {
  const key = `${view} ${i}`, drawnKey = `${key} ${channel} ${state.contrast} ${state.stretch}`;
  if (drawnThumbnails.has(drawnKey)) return drawnThumbnails.get(drawnKey);
  if (!stored.has(key) && view !== "average") want(view, i);
  if (!stored.get(key)) return null;
  if (drawnThumbnails.size >= MOST_DRAWN) {
    for (const bitmap of drawnThumbnails.values()) bitmap.close();
    drawnThumbnails.clear();
  }
  drawnThumbnails.set(drawnKey, compose(stored.get(key), channel, state.stretch || view === "average"));
  return drawnThumbnails.get(drawnKey);
}

function paint(canvas) {
  const bitmap = thumbnail(...canvas.shows);
  canvas.classList.toggle("waiting", !bitmap);
  if (bitmap) canvas.getContext("2d").drawImage(bitmap, 0, 0);
  return canvas;
}

/** A canvas that follows the display controls, except in a `view` or `channel` that is given. */
function picture(i, view, channel) {
  return paint(element("canvas", { className: "picture", width: look.tile, height: look.tile, shows: [i, view, channel] }));
}

watch(DISPLAY, () => document.querySelectorAll(".picture").forEach(paint));
watch(["thumbnails"], () => document.querySelectorAll(".picture.waiting").forEach(paint));
