// The selected object in the field that it was cut from.

/** Fill `parent` with the field of image `i`, and a frame round the object. */
function drawField(parent, i) {
  const [number, ...box] = data.fields.places[i], { name, source } = data.fields.pictures[number];
  const [top, left, height, width] = box.map((share) => `${100 * share}%`);
  const frame = element("span", { className: "frame" });
  Object.assign(frame.style, { top, left, height, width });
  parent.replaceChildren(element("img", { src: source, alt: `The field ${name}` }), frame);
  return name;
}

function startField() {
  const dialog = byId("field-dialog");
  watch(["current"], ({ current }) => {
    const known = Boolean(data.fields.places[current]);
    byId("field-figure").hidden = !known;
    if (known) byId("field-name").textContent = `in ${drawField(byId("field"), current)}`;
  });
  byId("field").onclick = () => {
    drawField(byId("field-large"), state.current);
    byId("field-title").textContent = data.ids[state.current];
    dialog.showModal();
  };
  byId("field-close").onclick = () => dialog.close();
}
