// The map. Every image has a grid cell. Zoomed out, one image stands for a block of cells.

const SMALLEST_TILE = 36, LARGEST_TILE = 170, CLOSE_TILE = 84, MARGIN = 10, MOST_PINNED = 48;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function insidePolygon([x, y], corners) {
  let inside = false;
  corners.forEach(([x0, y0], k) => {
    const [x1, y1] = corners.at(k - 1);
    if (y0 > y !== y1 > y && x < x0 + ((y - y0) / (y1 - y0)) * (x1 - x0)) inside = !inside;
  });
  return inside;
}

/** In a narrow window, the side panel takes its room from the bottom of the page. */
function keepMapInSight() {
  if (narrow.matches) byId("map-frame").scrollIntoView({ block: "nearest" });
}

/** Go to the map, where `images` stand out and the first of them is chosen. */
function showOnMap(name, images) {
  revealMap();
  update({ focus: { name, members: new Set(images) } });
  if (images.length) choose(images[0]);
  keepMapInSight();
}

function startMap() {
  const canvas = byId("map"), context = canvas.getContext("2d");
  const [xs, ys] = data.cells;
  const extent = data.cells.map((axis) => 1 + axis.reduce((most, at) => Math.max(most, at), 0));
  const camera = { x: 0, y: 0, scale: 1 }; // the cell at the centre, and pixels to a cell
  let width = 0, height = 0, whole = null, drawn = [], waiting = false, layout = null, lasso = null;

  const toScreen = (x, y) => [(x - camera.x) * camera.scale + width / 2, (y - camera.y) * camera.scale + height / 2];
  const inFocus = (i) => !state.focus?.members.size || state.focus.members.has(i);
  const blockSize = () => (camera.scale <= whole.scale ? whole.block : Math.ceil(whole.smallest / camera.scale));
  const blockOf = (i, block) => Math.floor(ys[i] / block) * extent[0] + Math.floor(xs[i] / block);
  const targets = () => (state.selection.size ? [...state.selection] : state.current === null ? [] : [state.current]);

  /** The few images that no other may stand for: those in focus, or the outliers when their score is the colour. */
  function pinned() {
    const { size } = state.focus?.members ?? {};
    if (size && size <= MOST_PINNED) return [...state.focus.members];
    return state.colour === "outlier" ? (data.outliers ?? []).filter(inFocus) : [];
  }

  /** Give each of `images` a tile: its own block's, or the nearest that is free, since odd images often lie together. */
  function pin(images, tiles) {
    const free = new Set(tiles.values()), block = blockSize();
    for (const i of new Set(images)) {
      const own = tiles.get(blockOf(i, block)), distance = ({ left, top }) => Math.hypot(left + block / 2 - xs[i], top + block / 2 - ys[i]);
      const tile = free.has(own) ? own : [...free].sort((a, b) => distance(a) - distance(b))[0];
      if (free.delete(tile)) tile.i = i;
    }
  }

  /** The image that stands for each block: a pinned one, the current one, a selected one, one in focus, or the most central. */
  function representatives() {
    const block = blockSize(), best = new Map(), middle = (block - 1) / 2;
    if (layout?.block === block) return layout.best;
    for (const i of everyone) {
      const across = xs[i] % block, down = ys[i] % block, key = blockOf(i, block);
      const rank = i === state.current ? 0 : state.selection.has(i) ? 1 : !inFocus(i) ? 4 : state.colour === "label" && data.label[i] < 0 ? 3 : 2;
      const offCentre = Math.abs(across - middle) + Math.abs(down - middle);
      const cost = rank * block + (state.colour === "outlier" ? 0.5 / (1 + data.outlier[i]) : offCentre); // or the oddest
      if (!(best.get(key)?.cost <= cost)) best.set(key, { i, left: xs[i] - across, top: ys[i] - down, cost });
    }
    pin([...pinned(), ...(state.current === null ? [] : [state.current])], best);
    layout = { block, best };
    return best;
  }

  function outline(x, y, side, colour) {
    // Within white, to show on light and on dark images.
    for (const [lineWidth, strokeStyle] of [[6, "#fff"], [3, colour]]) {
      Object.assign(context, { lineWidth, strokeStyle }).strokeRect(x + 1, y + 1, side - 2, side - 2);
    }
  }

  function tick(x, y, side) {
    outline(x, y, side, "#1463b8");
    Object.assign(context, { fillStyle: "#1463b8", strokeStyle: "#fff", lineWidth: 1.6 }).fillRect(x, y, 14, 14);
    context.stroke(new Path2D(`M${x + 3} ${y + 7}l3 3l5 -6`));
  }

  function draw() {
    waiting = false;
    if (!width) return;
    const side = blockSize() * camera.scale, colour = colourings[state.colour].of, frame = Math.min(4, side / 16);
    context.setTransform(canvas.width / width, 0, 0, canvas.height / height, 0, 0);
    context.clearRect(0, 0, width, height);
    context.imageSmoothingQuality = "high";
    drawn = [...representatives()]
      .map(([key, { i, left, top }]) => ({ key, i, at: toScreen(left, top), side }))
      .filter(({ at: [x, y] }) => x > -side && y > -side && x < width && y < height);
    let missing = false;
    for (const { i, at: [x, y] } of drawn) {
      const bitmap = thumbnail(i), inner = side - 2 - 2 * frame;
      context.globalAlpha = !inFocus(i) ? 0.2 : state.gathered && !state.selection.has(i) ? 0.5 : 1;
      context.fillStyle = colour(i);
      if (inFocus(i)) context.fillRect(x + 1, y + 1, side - 2, side - 2);
      if (bitmap) context.drawImage(bitmap, x + 1 + frame, y + 1 + frame, inner, inner);
      missing ||= !bitmap;
    }
    context.globalAlpha = 1;
    for (const { i, at } of drawn) if (state.selection.has(i)) tick(...at, side);
    for (const { i, at: [x, y] } of drawn) if (i === state.current) outline(x - 3, y - 3, side + 6, "#10151c");
    if (lasso) {
      const path = new Path2D(`M${lasso.join("L")}Z`);
      Object.assign(context, { lineWidth: 2, strokeStyle: "#1463b8", fillStyle: "#1463b833" }).fill(path);
      context.stroke(path);
    }
    canvas.ariaBusy = missing;
    byId("in-view").textContent = `${count(drawn.length)} of ${count(xs.length)} in view`;
  }

  function redraw() {
    camera.x = Math.min(Math.max(camera.x, 0), extent[0]);
    camera.y = Math.min(Math.max(camera.y, 0), extent[1]);
    if (!waiting) requestAnimationFrame(draw);
    waiting = true;
  }

  /** The view of the whole map, with the smallest blocks that are still large enough to see. */
  function wholeView() {
    // A small map takes smaller tiles, or the pinned images would be pushed far from their places.
    const roomy = Math.sqrt((width * height) / (10 * pinned().length));
    const smallest = Math.max(Math.min(roomy, SMALLEST_TILE), SMALLEST_TILE / 2);
    for (let block = 1; ; block++) {
      const [across, down] = extent.map((span) => Math.ceil(span / block));
      const side = Math.min((width - 2 * MARGIN) / across, (height - 2 * MARGIN) / down, 100);
      if (side >= smallest || across * down === 1) {
        return { block, smallest, x: (across * block) / 2, y: (down * block) / 2, scale: Math.max(side, 1) / block };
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

  /** The centre and the size, in cells, of the box round `images`. */
  function bounds(images) {
    const ends = data.cells.map((axis) => images.reduce(([low, high], i) => [Math.min(low, axis[i]), Math.max(high, axis[i] + 1)], [Infinity, 0]));
    const [x, y] = ends.map(([low, high]) => (low + high) / 2), [across, down] = ends.map(([low, high]) => high - low);
    return { x, y, across, down };
  }

  /** The keyboard cannot drag the map, so it zooms in on the chosen images, unless the reader has left them behind. */
  function zoomInOnTargets() {
    if (targets().some(isInView)) {
      const { x, y } = bounds(targets().filter(isInView));
      Object.assign(camera, { x, y });
    }
    zoom(1.6);
  }

  function zoomToSelection() {
    if (!targets().length) return;
    const { x, y, across, down } = bounds(targets());
    const scale = Math.min(width / (across + 2), height / (down + 2), CLOSE_TILE);
    Object.assign(camera, { x, y, scale: Math.max(scale, whole.scale) });
    redraw();
  }

  function isInView(i) {
    const [x, y] = toScreen(xs[i], ys[i]);
    return x >= 0 && y >= 0 && x + camera.scale <= width && y + camera.scale <= height;
  }

  function keepInView(i) {
    if (!isInView(i) && camera.scale > whole.scale) Object.assign(camera, { x: xs[i] + 0.5, y: ys[i] + 0.5 });
  }

  function under([atX, atY]) {
    return drawn.find(({ at: [x, y], side }) => atX >= x && atX < x + side && atY >= y && atY < y + side)?.i;
  }

  /** Select every image of the tiles whose centres are inside `corners`, whether it is highlighted or not. */
  function selectInside(corners, adding) {
    const block = blockSize(), inside = drawn.filter(({ at: [x, y], side }) => insidePolygon([x + side / 2, y + side / 2], corners));
    const blocks = new Set(inside.map(({ key }) => key)), own = new Set([...representatives().values()].map(({ i }) => i));
    const images = everyone.filter((i) => !own.has(i) && blocks.has(blockOf(i, block)));
    const onShow = inside.map(({ i }) => i); // first, so that the list starts with all kinds
    gather("Lasso", [...new Set([...onShow, ...images, ...(adding ? state.selection : [])])], { focus: null });
  }

  // One pointer drags or draws a lasso, and two pinch.
  const pointers = new Map(), place = (event) => [event.offsetX, event.offsetY];
  const apart = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  let press = null;

  canvas.onpointerdown = (event) => {
    if (event.button) return;
    pointers.set(event.pointerId, place(event));
    canvas.setPointerCapture(event.pointerId);
    const alone = pointers.size === 1;
    press = { at: place(event), moved: !alone };
    lasso = alone && (event.shiftKey || byId("lasso").ariaPressed === "true") ? [place(event)] : null;
  };
  canvas.onpointermove = (event) => {
    const now = place(event), before = pointers.get(event.pointerId), i = under(now);
    canvas.title = i === undefined ? "" : describe(i);
    if (!before || !(press.moved ||= apart(now, press.at) > 4)) return;
    const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
    pointers.set(event.pointerId, now);
    if (lasso) lasso.push(now);
    else {
      camera.x -= (now[0] - before[0]) / pointers.size / camera.scale;
      camera.y -= (now[1] - before[1]) / pointers.size / camera.scale;
    }
    if (other) zoom(apart(now, other) / (apart(before, other) || 1), (now[0] + other[0]) / 2, (now[1] + other[1]) / 2);
    redraw();
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    if (!pointers.delete(event.pointerId)) return;
    const i = under(place(event)), adding = event.ctrlKey || event.metaKey, done = event.type === "pointerup";
    if (done && press.moved && lasso) selectInside(lasso, adding);
    else if (done && !press.moved && i !== undefined) (adding || event.shiftKey ? toggle : choose)(i);
    lasso = null;
    canvas.focus({ preventScroll: true });
    keepMapInSight();
    redraw();
  };
  // The browser must make no gesture of a touch. A tap would go on to click on the panel that it has opened.
  // In Chromium a flick starts an unseen fling in spite of `touch-action: none`, and the next tap only stops it.
  canvas.addEventListener("touchstart", (event) => event.cancelable && event.preventDefault(), { passive: false });
  canvas.addEventListener("wheel", (event) => {
    // With nothing left to zoom out of, or the map half out of sight, the wheel scrolls the page.
    const hidden = canvas.getBoundingClientRect().top < canvas.closest("main").getBoundingClientRect().top;
    if ((event.deltaY > 0 && camera.scale <= whole.scale) || (!event.ctrlKey && hidden)) return;
    event.preventDefault();
    zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002)), ...place(event));
  }, { passive: false });

  /** The image of the nearest tile in a direction. Without a current image, that of the most central tile. */
  function tileTowards([dx, dy]) {
    const tiles = representatives(), from = [...tiles.values()].find(({ i }) => i === state.current);
    let best = { cost: Infinity };
    for (const { i, left, top } of tiles.values()) {
      const x = left - (from?.left ?? camera.x), y = top - (from?.top ?? camera.y);
      const ahead = x * dx + y * dy, cost = Math.abs(ahead) + 3 * Math.abs(x * dy - y * dx);
      if ((ahead > 0 || !from) && cost < best.cost) best = { i, cost };
    }
    return best.i;
  }

  canvas.onkeydown = (event) => {
    if (event.key in ARROWS && !event.altKey) {
      const i = tileTowards(ARROWS[event.key]);
      if (i !== undefined) event.shiftKey ? extend([i], i) : moveTo(i);
    } else if (event.key === " " && state.current !== null) toggle(state.current);
    else return;
    event.preventDefault();
  };
  const zooms = { "zoom-in": ["+=", zoomInOnTargets], "zoom-out": ["-", () => zoom(1 / 1.6)], "zoom-selection": ["z", zoomToSelection], "zoom-fit": ["f", fit] };
  for (const [id, [keys, act]] of Object.entries(zooms)) {
    byId(id).onclick = act;
    for (const key of keys) {
      shortcuts[key] = () => {
        revealMap();
        resize();
        act();
        keepMapInSight();
      };
    }
  }
  byId("zoom-in").onclick = () => zoom(1.6);
  byId("lasso").onclick = ({ target }) => {
    target.ariaPressed = canvas.classList.toggle("drawing");
  };

  function resize() {
    if (whole && width === canvas.clientWidth && height === canvas.clientHeight) return;
    const wasFitted = !whole || camera.scale <= whole.scale, wasInView = state.current !== null && isInView(state.current);
    ({ clientWidth: width, clientHeight: height } = canvas);
    if (whole && !width) return; // out of sight
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    whole = wholeView();
    if (wasFitted) fit();
    else if (wasInView) keepInView(state.current);
    redraw();
  }

  resize();
  new ResizeObserver(resize).observe(canvas);
  watch(["colour", "current", "selection", "focus", "labels"], () => {
    layout = null;
    redraw();
  });
  watch([...DISPLAY, "thumbnails"], redraw);
  watch(["colour", "focus"], ({ focus }) => {
    const wasFitted = camera.scale <= whole.scale;
    if (width) whole = wholeView();
    if (focus || wasFitted) fit();
  });
  watch(["current"], () => state.current === null || !width || keepInView(state.current));
}
