// One image at its file's own resolution, and the place in its field that it was cut from.

/** Nobody reacts faster, so a key that comes sooner was meant for the image before. */
const MILLISECONDS_TO_SEE = 200;
const MOST_CLOSEUPS = 6;
const closeups = new Map(); // from an image to the promise of its sheet

function closeupOf(i) {
  async function load() {
    const answer = await ask("closeup", { row: i });
    if (!answer) closeups.delete(i);
    return answer && { ...answer, bitmaps: await Promise.all(answer.planes.map(bitmapOf)) };
  }
  if (!closeups.has(i)) closeups.set(i, load());
  if (closeups.size > MOST_CLOSEUPS) closeups.delete([...closeups.keys()].find((other) => other !== i));
  return closeups.get(i);
}

/** Draws one image at a time on the canvas in `frame`. A click shows a large one pixel for pixel. */
function viewer(frame) {
  const canvas = frame.querySelector("canvas");
  let wanted = null;
  let sheet = null;

  function draw() {
    if (!sheet) return;
    [canvas.width, canvas.height] = sheet.size;
    canvas.getContext("2d").drawImage(compose({ sheet, place: 0 }, state.channel, state.stretch), 0, 0);
    canvas.title = `${canvas.width} × ${canvas.height} pixels`;
    frame.classList.toggle("zoomable", canvas.width > frame.clientWidth || canvas.height > frame.clientHeight);
  }

  async function show(i) {
    if (wanted?.i === i) return;
    const own = { i };
    wanted = own;
    frame.ariaBusy = true;
    frame.classList.add("loading");
    const found = await closeupOf(i);
    if (wanted !== own) return;
    if (!found) {
      wanted = null; // so that it is asked for again
      return;
    }
    sheet = found;
    frame.classList.remove("loading", "zoomed");
    draw();
    setTimeout(() => wanted === own && (frame.ariaBusy = false), MILLISECONDS_TO_SEE);
  }

  canvas.onclick = ({ offsetX, offsetY }) => {
    if (!frame.classList.contains("zoomable")) return;
    const across = offsetX / canvas.clientWidth;
    const down = offsetY / canvas.clientHeight;
    frame.classList.toggle("zoomed");
    frame.scrollTo(across * canvas.width - frame.clientWidth / 2, down * canvas.height - frame.clientHeight / 2);
  };
  watch(DISPLAY, draw);
  return { show, isShowing: (i) => wanted?.i === i && frame.ariaBusy === "false" };
}

/** Fill each of `figures` with the field of the current image, and a frame round that image. */
function followField(figures) {
  let shown = null;
  let busy = false;

  // One request at a time, so that running through a list does not queue up a field for each image.
  async function catchUp() {
    busy = true;
    while (shown !== state.current) {
      shown = state.current;
      const field = shown === null ? null : await ask("field", { row: shown });
      if (shown === state.current) for (const figure of figures) fill(figure, field);
    }
    busy = false;
  }

  function fill(figure, field) {
    figure.hidden = !field;
    figure.ariaBusy = false;
    if (!field) return;
    const [top, left, height, width] = field.box.map((share) => `${100 * share}%`);
    const frame = element("span", { className: "frame" });
    Object.assign(frame.style, { top, left, height, width });
    figure.querySelector(".field").replaceChildren(element("img", { src: field.source, alt: "The image's field" }), frame);
    figure.querySelector("figcaption").textContent = `in ${field.name ?? "its field"}`;
  }

  watch(["current"], () => {
    if (!data.hasFields || shown === state.current) return;
    for (const figure of figures) figure.ariaBusy = true;
    if (!busy) catchUp();
  });
}
