// Everything around the map: its controls, the clusters, the outliers and the selected image.

const TYPICAL_MEMBERS = 8, LONGEST_LEGEND = 200;

function showLegend() {
  const colouring = colourings[state.colour];
  if (!colouring.names) {
    const ramp = element("span", { className: "ramp" });
    ramp.style.background = `linear-gradient(to right, ${RAMP.map((rgb) => `rgb(${rgb})`)})`;
    byId("legend").replaceChildren(colouring.low + colouring.unit, ramp, colouring.high + colouring.unit);
    return;
  }
  const chips = colouring.names.slice(0, LONGEST_LEGEND).map((name, k) => {
    const title = state.colour === "cluster" ? `Cluster ${name}` : name;
    const pressed = state.focus?.name === title;
    const onclick = () => (pressed ? update({ focus: null }) : focusOn(title, (i) => colouring.codes[i] === k));
    return element("button", { className: "chip", ariaPressed: pressed, title, onclick }, dot(data.palette[k]), name);
  });
  const more = colouring.names.length - chips.length;
  byId("legend").replaceChildren(...chips, more ? `and ${count(more)} more` : "");
}

function showFocus() {
  const { focus } = state;
  byId("focus").hidden = !focus;
  byId("focus").textContent = focus ? `${focus.name}: ${count(focus.members.size)} ×` : "";
  if (document.activeElement !== byId("find")) byId("find").value = "";
}

function find() {
  const text = byId("find").value.trim().toLowerCase();
  if (!text) return update({ focus: null });
  focusOn("Found", (i) => describe(i).toLowerCase().includes(text));
  const [first] = state.focus.members;
  if (first !== undefined) update({ selected: first });
}

function clusterCard({ size, average, labels }, k) {
  const members = everyone.filter((i) => data.cluster[i] === k);
  const mean = element("img", { className: "average", src: average, alt: "Average", title: "The members' average" });
  const tiles = element("div", { className: "tiles" });
  const toggle = element("button", { className: "link more", hidden: members.length <= TYPICAL_MEMBERS });
  const locate = element("button", { className: "link locate" }, "On map");
  const heading = element("h3", {}, dot(data.palette[k]), `Cluster ${k}`);
  const total = element("span", { className: "muted" }, `${count(size)} image${size === 1 ? "" : "s"}`);
  const shares = labels.map(([code, n]) => `${Math.round((100 * n) / size)}% ${labelName(code)}`).join(" · ");
  const card = element(
    "article",
    { className: "card cluster" },
    element("div", { className: "top" }, heading, total, locate, toggle),
    element("p", { className: "share muted", title: shares }, shares),
    tiles,
  );

  function show(open) {
    card.classList.toggle("open", open);
    toggle.textContent = open ? "Fewer" : members.length < size ? `Show ${count(members.length)}` : "Show all";
    tiles.replaceChildren(mean, ...(open ? members : members.slice(0, TYPICAL_MEMBERS)).map((i) => tile(i)));
  }

  toggle.onclick = () => {
    show(!card.classList.contains("open"));
    card.scrollIntoView({ block: "nearest" });
  };
  locate.onclick = () => {
    focusOn(`Cluster ${k}`, (i) => data.cluster[i] === k);
    if (members.length) update({ selected: members[0] });
    byId("map-section").scrollIntoView();
  };
  show(false);
  return card;
}

function showSelected() {
  const i = state.selected;
  const facts = {
    Label: data.label && labelName(data.label[i]),
    Cluster: String(data.cluster[i]),
    Size: data.size && `${Math.round(data.size[i])} px long`,
    Angle: data.angle && `${Math.round(data.angle[i]) % 360}°${data.mirrored?.[i] ? ", mirrored" : ""}`
      + ` (confidence ${data.angle_confidence[i].toFixed(2)})`,
    "Outlier score": data.outlier[i].toFixed(2),
  };
  byId("name").textContent = data.ids[i];
  byId("views").replaceChildren(
    ...Object.keys(sheets).map((view) => element("figure", {}, picture(i, view), element("figcaption", {}, view))),
  );
  byId("facts").replaceChildren(
    ...Object.entries(facts).flatMap(([name, text]) => (text ? [element("dt", {}, name), element("dd", {}, text)] : [])),
  );
  byId("neighbours").replaceChildren(...data.neighbours[i].map((other) => tile(other)));
  for (const made of document.querySelectorAll(".tile")) made.classList.toggle("selected", +made.dataset.image === i);
}

function showView() {
  for (const button of document.querySelectorAll("[data-view]")) button.ariaPressed = button.dataset.view === state.view;
  for (const made of document.querySelectorAll(".tile")) paint(made.firstChild, +made.dataset.image, state.view);
}

/** The most typical image of the cluster whose members' neighbours stay inside it most. */
function clearestExample() {
  const inside = data.clusters.map(() => ({ stay: 0, all: 1 }));
  data.neighbours.forEach((others, i) => {
    inside[data.cluster[i]].stay += others.filter((other) => data.cluster[other] === data.cluster[i]).length;
    inside[data.cluster[i]].all += others.length;
  });
  const shares = inside.map(({ stay, all }) => stay / all);
  return Math.max(0, data.cluster.indexOf(shares.indexOf(Math.max(...shares))));
}

loadSheets().then(() => {
  byId("colour").append(...Object.entries(colourings).map(([value, { title }]) => element("option", { value }, title)));
  byId("colour").onchange = (event) => update({ colour: event.target.value });
  byId("find").oninput = find;
  byId("focus").onclick = () => update({ focus: null });
  for (const button of document.querySelectorAll("[data-view]")) button.onclick = () => update({ view: button.dataset.view });
  byId("clusters").append(...data.clusters.map(clusterCard));
  byId("outliers").append(...data.outliers.map((i) => tile(i, data.outlier[i].toFixed(2))));

  watch(["colour", "focus"], showLegend);
  watch(["focus"], showFocus);
  watch(["selected"], showSelected);
  watch(["view"], showView);
  startMap();
  update({ colour: state.colour, selected: clearestExample() });
});
