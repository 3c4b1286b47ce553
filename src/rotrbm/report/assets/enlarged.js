// The enlarged pictures of a comparison: a field beside another, and a cell with each of its channels.

const MOST_ZOOM = 8;

/** A field in a frame that scrolls. Its cells give their scores under the pointer, and a click enlarges one. */
function fieldFrame(i, field) {
  const shown = fieldView(field), label = `The field ${field.name}. The arrow keys scroll.`;
  const reach = ({ box: [left, top, side] }, x, y) => Math.hypot(left + side / 2 - x, top + side / 2 - y) / side;
  function under({ clientX, clientY }) {
    const box = shown.getBoundingClientRect(), scale = field.size[0] / box.width;
    const reaches = field.cells.map((cell) => reach(cell, (clientX - box.x) * scale, (clientY - box.y) * scale));
    return field.cells[reaches.indexOf(reaches.reduce((a, b) => Math.min(a, b), 0.5))];
  }
  shown.onclick = async (event) => {
    const id = under(event)?.id, { cells } = await picturesOf(i), at = cells.findIndex((cell) => cell.id === id);
    if (at >= 0) enlargeCell(cells, at);
  };
  tipOver(shown, (event) => under(event) && cellText(under(event)));
  return element("div", { className: "frame-of-field", tabIndex: 0, role: "group", ariaLabel: label, field }, shown);
}

/** Show a field large, beside that of a replicate or a control. */
function enlargeField(i, field) {
  const dialog = byId("field-dialog"), menu = byId("beside");
  let zoom = 1;
  function zoomBy(factor) {
    zoom = Math.min(Math.max(zoom * factor, 1), MOST_ZOOM);
    for (const frame of dialog.querySelectorAll(".frame-of-field")) {
      const { scrollLeft, scrollTop, scrollWidth, scrollHeight, clientWidth, clientHeight, field: { size } } = frame;
      const x = (scrollLeft + clientWidth / 2) / scrollWidth, y = (scrollTop + clientHeight / 2) / scrollHeight;
      const fitted = Math.min(frame.offsetWidth, (frame.offsetHeight * size[0]) / size[1]);
      frame.firstChild.style.width = `${Math.floor(zoom * fitted)}px`;
      frame.scrollTo(x * frame.scrollWidth - frame.clientWidth / 2, y * frame.scrollHeight - frame.clientHeight / 2);
    }
  }
  const hasField = (k) => data.pictures[k].some(({ name }) => name);
  const others = companyOf(i).flatMap(({ members }) => pooled(members.filter(hasField)));
  menu.replaceChildren(...others.map((k) => element("option", {}, `Beside ${summaryOf(k)}`)), element("option", {}, "Alone"));
  menu.hidden = !others.length;
  menu.onchange = async () => {
    const other = others[menu.selectedIndex], frames = byId("frames");
    const beside = other === undefined ? [] : [fieldFrame(other, (await picturesOf(other)).fields[0])];
    if (other !== others[menu.selectedIndex]) return; // the reader has moved on
    frames.replaceChildren(frames.firstChild, ...beside);
    zoomBy(1);
  };
  byId("field-title").textContent = `${summaryOf(i)} · ${field.name}`;
  byId("zoom-in").onclick = () => zoomBy(2);
  byId("zoom-out").onclick = () => zoomBy(1 / 2);
  dialog.onkeydown = ({ key, ctrlKey, metaKey }) => {
    if (!ctrlKey && !metaKey && "+=-".includes(key)) zoomBy(key === "-" ? 1 / 2 : 2);
  };
  byId("frames").replaceChildren(fieldFrame(i, field));
  dialog.showModal();
  zoomBy(1);
  menu.onchange();
}

/** Show one of `cells` large, and each of its channels alone. The arrows go through the others. */
function enlargeCell(cells, at) {
  const cell = cells[at], dialog = byId("cell-dialog");
  const step = (by) => cells[at + by] && enlargeCell(cells, at + by);
  const alone = ({ name }, channel) => element("figure", {}, cellView(cell, channel), element("figcaption", {}, name));
  const goToWell = () => {
    for (const shown of document.querySelectorAll("dialog[open]")) shown.close();
    openWell(cell.replicate, true);
  };
  byId("cell-title").textContent = cellText(cell);
  refill(byId("cell-facts"), ["In ", element("button", { className: "link", onclick: goToWell }, summaryOf(cell.replicate))]);
  byId("cell-large").replaceChildren(cellView(cell));
  byId("cell-channels").replaceChildren(...(look.channels.length > 1 && !look.colour && !cell.picture.blended ? look.channels.map(alone) : []));
  Object.assign(byId("cell-previous"), { ariaDisabled: at === 0, onclick: () => step(-1) });
  Object.assign(byId("cell-next"), { ariaDisabled: at === cells.length - 1, onclick: () => step(1) });
  dialog.onkeydown = ({ key, target }) => {
    if (["ArrowLeft", "ArrowRight"].includes(key) && !target.matches("select")) step(key === "ArrowLeft" ? -1 : 1);
  };
  if (!dialog.open) dialog.showModal();
}

function startEnlarging() {
  for (const kind of ["field", "cell"]) {
    const dialog = byId(`${kind}-dialog`);
    byId(`${kind}-close`).onclick = () => dialog.close();
    dialog.onclose = () => (byId("tip").hidden = true);
  }
}
