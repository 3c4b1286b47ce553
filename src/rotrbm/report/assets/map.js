// The map. Every image has a grid cell of its own. Zoomed out, one image stands for a block of cells.

const RAMP = [[253, 231, 37], [94, 201, 98], [33, 145, 140], [59, 82, 139], [68, 1, 84]];
const SMALLEST_TILE = 36, LARGEST_TILE = 170, MARGIN = 10;

function rampColour(share) {
  const at = Math.min(Math.max(share || 0, 0), 0.999) * (RAMP.length - 1), k = Math.floor(at);
  return `rgb(${RAMP[k].map((value, c) => Math.round(value + (RAMP[k + 1][c] - value) * (at - k)))})`;
}

function byGroup(title, codes, names) {
  return { title, codes, names, of: (i) => data.palette[codes[i]] };
}

function byNumber(title, values, unit) {
  const sorted = [...values].sort((a, b) => a - b);
  const [low, high] = [0.02, 0.98].map((share) => sorted[Math.floor(share * sorted.length)]);
  return { title, low, high, unit, of: (i) => rampColour((values[i] - low) / (high - low)) };
}

const colourings = {
  cluster: byGroup("cluster", data.cluster, data.clusters.map((_, k) => String(k))),
  ...(data.label && { label: byGroup("label", data.label, data.labelNames.map((_, k) => labelName(k))) }),
  outlier: byNumber("outlier score", data.outlier, ""),
  ...(data.size && { size: byNumber("size", data.size, " px") }),
};

function startMap() {
  const canvas = byId("map"), context = canvas.getContext("2d");
  const { cells } = data;
  const extent = [0, 1].map((axis) => 1 + cells.reduce((most, cell) => Math.max(most, cell[axis]), 0));
  const camera = { x: 0, y: 0, scale: 1 }; // the cell at the centre, and pixels to a cell
  let width = 0, height = 0, whole = null, drawn = [], waiting = false;

  const toScreen = (x, y) => [(x - camera.x) * camera.scale + width / 2, (y - camera.y) * camera.scale + height / 2];
  const inFocus = (i) => !state.focus || state.focus.members.has(i);

  /** The image that stands for each block: the selected one, else one in focus, else the most central. */
  function representatives(block) {
    const best = new Map();
    cells.forEach(([x, y], i) => {
      const left = x - (x % block), top = y - (y % block), key = `${left},${top}`;
      const offCentre = Math.hypot(x - left - (block - 1) / 2, y - top - (block - 1) / 2);
      const cost = i === state.selected ? -1 : offCentre + (inFocus(i) ? 0 : block);
      if (!best.has(key) || cost < best.get(key).cost) best.set(key, { i, left, top, cost });
    });
    return [...best.values()];
  }

  function draw() {
    waiting = false;
    const block = camera.scale <= whole.scale ? whole.block : Math.ceil(SMALLEST_TILE / camera.scale);
    const side = block * camera.scale;
    const colour = colourings[state.colour].of, frame = Math.min(4, side / 20);
    context.setTransform(canvas.width / width, 0, 0, canvas.height / height, 0, 0);
    context.clearRect(0, 0, width, height);
    context.imageSmoothingQuality = "high";
    drawn = representatives(block)
      .map(({ i, left, top }) => ({ i, at: toScreen(left, top), side }))
      .filter(({ at: [x, y] }) => x > -side && y > -side && x < width && y < height);
    for (const { i, at: [x, y] } of drawn) {
      context.globalAlpha = inFocus(i) ? 1 : 0.2;
      context.fillStyle = colour(i);
      if (inFocus(i)) context.fillRect(x + 1, y + 1, side - 2, side - 2);
      drawThumbnail(context, i, state.view, x + 1 + frame, y + 1 + frame, side - 2 - 2 * frame);
    }
    context.globalAlpha = 1;
    for (const { at: [x, y] } of drawn.filter(({ i }) => i === state.selected)) {
      // Black within white, to show on light and on dark images.
      for (const [lineWidth, strokeStyle] of [[8, "#fff"], [3.5, "#10151c"]]) {
        Object.assign(context, { lineWidth, strokeStyle }).strokeRect(x - 1, y - 1, side + 2, side + 2);
      }
    }
    byId("in-view").textContent = `${count(drawn.length)} of ${count(cells.length)} in view`;
  }

  function redraw() {
    camera.x = Math.min(Math.max(camera.x, 0), extent[0]);
    camera.y = Math.min(Math.max(camera.y, 0), extent[1]);
    if (!waiting) requestAnimationFrame(draw);
    waiting = true;
  }

  /** The view of the whole map, with the smallest blocks that are still large enough to see. */
  function wholeView() {
    for (let block = 1; ; block++) {
      const [across, down] = extent.map((span) => Math.ceil(span / block));
      const side = Math.min((width - 2 * MARGIN) / across, (height - 2 * MARGIN) / down, 100);
      if (side >= SMALLEST_TILE || across * down === 1) {
        return { block, x: (across * block) / 2, y: (down * block) / 2, scale: Math.max(side, 1) / block };
      }
    }
  }

  function fit() {
    Object.assign(camera, { x: whole.x, y: whole.y, scale: whole.scale });
    redraw();
  }

  /** Keeps the point (x, y) of the canvas still. */
  function zoom(factor, x = width / 2, y = height / 2) {
    const scale = Math.min(Math.max(camera.scale * factor, whole.scale), LARGEST_TILE);
    camera.x += (x - width / 2) * (1 / camera.scale - 1 / scale);
    camera.y += (y - height / 2) * (1 / camera.scale - 1 / scale);
    camera.scale = scale;
    redraw();
  }

  function under({ offsetX, offsetY }) {
    const hit = ({ at: [x, y], side }) => offsetX >= x && offsetX < x + side && offsetY >= y && offsetY < y + side;
    return drawn.find(hit)?.i;
  }

  let drag = null;
  canvas.onpointerdown = (event) => {
    drag = { x: event.clientX, y: event.clientY, from: { ...camera }, moved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const i = under(event);
    canvas.title = i === undefined ? "" : describe(i);
    if (!drag) return;
    const dx = event.clientX - drag.x, dy = event.clientY - drag.y;
    drag.moved ||= Math.hypot(dx, dy) > 4;
    if (!drag.moved) return;
    camera.x = drag.from.x - dx / camera.scale;
    camera.y = drag.from.y - dy / camera.scale;
    redraw();
  };
  canvas.onpointerup = (event) => {
    if (drag && !drag.moved && under(event) !== undefined) update({ selected: under(event) });
    drag = null;
  };
  canvas.onpointercancel = () => (drag = null);
  canvas.addEventListener("wheel", (event) => {
    // With nothing left to zoom out of, or the map half out of sight, the wheel scrolls the page.
    if ((event.deltaY > 0 && camera.scale <= whole.scale) || (!event.ctrlKey && canvas.getBoundingClientRect().top < 0)) return;
    event.preventDefault();
    zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002)), event.offsetX, event.offsetY);
  }, { passive: false });
  byId("zoom-in").onclick = () => zoom(1.6);
  byId("zoom-out").onclick = () => zoom(1 / 1.6);
  byId("zoom-fit").onclick = fit;

  function resize() {
    const wasFitted = !whole || camera.scale <= whole.scale;
    ({ clientWidth: width, clientHeight: height } = canvas);
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    whole = wholeView();
    if (wasFitted) fit();
    else redraw();
  }

  resize();
  new ResizeObserver(resize).observe(canvas);
  watch(["view", "colour", "selected"], redraw);
  watch(["focus"], () => (state.focus ? fit() : redraw()));
  watch(["selected"], () => {
    const [x, y] = cells[state.selected];
    if (!drawn.some(({ i }) => i === state.selected) && camera.scale > whole.scale) Object.assign(camera, { x, y });
  });
}
