// The side panel of a comparison, which shows one replicate beside its controls.

const ACROSS = look.large ? 3 : 8;
const MOST_POOLED = 4, MOST_PEERS = 12, N_ODDEST = 3;
const isScored = Boolean(data.histograms);

// The numbers.

/** The main measures, and then those in which `i` lies furthest from its replicates, or else from the control. */
function drawNumbers(i, company) {
  const main = [...new Set([...data.measures.slice(0, 2), state.measure])];
  const usual = ({ values }, { members }) => medianOf(members.map((k) => values[k]));
  const oddness = (measure) => Math.abs(measure.values[i] - usual(measure, company[0])) / measure.spread;
  const candidates = data.measures.filter((one) => !main.includes(one) && one.key !== "z" && one.unit !== "%" && one.values[i] !== null);
  const ranked = company.length ? candidates.filter((one) => Number.isFinite(oddness(one))).sort((a, b) => oddness(b) - oddness(a)) : [];
  // The measures of one channel mostly say the same.
  const oddest = ranked.filter((one) => one === ranked.find(({ channel }) => channel === one.channel));
  const line = (tag, first, ...others) => element("tr", {}, element("th", {}, first), ...others.map((text) => element(tag, {}, text)));
  const row = (measure) => {
    const values = [measure.values[i], ...company.map((set) => usual(measure, set))];
    const unit = measure.unit && measure.unit !== "%" ? ` (${measure.unit})` : "";
    return line("td", capital(measure.name) + unit, ...values.map((value) => valueText(measure, value)));
  };
  const counts = [data.counts[i], ...company.map((set) => usual({ values: data.counts }, set))].map((n) => count(Math.round(n)));
  const from = `Furthest from ${company[0]?.name.toLowerCase().replace(/^(?!its|the)/, "the ")} in`;
  byId("numbers").replaceChildren(
    line("th", "", "Here", ...company.map(({ short }) => short)),
    ...main.map(row),
    line("td", capital(data.things), ...counts),
    ...(oddest.length ? [element("tr", {}, element("th", { className: "part", colSpan: company.length + 2 }, from))] : []),
    ...oddest.slice(0, N_ODDEST).map(row),
  );
}

function drawPeers(i) {
  const alike = everyone.filter((k) => data.treatment[k] === data.treatment[i]);
  const start = Math.max(0, Math.min(alike.indexOf(i) - MOST_PEERS / 2, alike.length - MOST_PEERS));
  const chip = (k) => {
    const words = `${data.ids[k]} ${valueText(state.measure, state.measure.values[k])}`;
    return element("button", { className: "chip", ariaPressed: k === i, title: summaryOf(k), onclick: () => openWell(k) }, dot(heatOf(k)), words);
  };
  refill(byId("peers"), alike.length > 1 ? alike.slice(start, start + MOST_PEERS).map(chip) : []);
}

function warningsOf(i) {
  const failure = data.failed[data.plate[i]], flags = Object.entries(data.flags[i] ?? {});
  return [...(failure ? [`This plate has failed: its controls are ${failure}.`] : []), ...flags.map(([field, flag]) => `${field} is ${flag}.`)];
}

// The cells.

/** How the cells of some replicates are spread over the scores. */
function histogram(members) {
  const { ends: [low, high], percents } = data.histograms, own = members.filter((k) => data.counts[k]).map((k) => percents[k]);
  const heights = percents[0].map((_, bin) => own.reduce((sum, one) => sum + one[bin], 0) / own.length);
  // By their square roots, a few responding cells stay in sight beside many that do not.
  const bars = heights.map((percent, bin) => `M${6 * bin + 2} 30v${-3 * Math.sqrt(percent)}h5V30z`).join("");
  const x = (score) => 4.5 + ((6 * heights.length - 6) * (score - low)) / (high - low);
  const labels = [0, 1].map((score) => shape("text", { x: x(score), y: 41 }, score));
  const title = shape("title", {}, `The scores of all ${data.things}. Heights are square roots of shares.`);
  return shape("svg", { class: "histogram", viewBox: "0 0 100 43", role: "img" }, title, shape("path", { d: `${bars}M2 30h95v.6H2z` }), ...labels);
}

/** A few of `members` to show. In a large screen, some were given far better pictures than the others. */
function pooled(members) {
  const room = (k) => data.pictures[k].reduce((sum, { planes }) => sum + planes[0].length, 0);
  const pictured = members.filter((k) => data.counts[k] && room(k));
  const most = pictured.map(room).reduce((a, b) => Math.max(a, b), 0), best = pictured.filter((k) => room(k) > most / 3);
  const length = Math.min(best.length, data.counts[best[0]] < ACROSS ? ACROSS : MOST_POOLED);
  return Array.from({ length }, (_, k) => best[Math.floor(((k + 0.5) * best.length) / length)]);
}

const isAtEdge = ({ box: [x, y, side], picture: { size } }) => x < 0 || y < 0 || x + side > size[0] || y + side > size[1];

/** Cells at even steps through the scores of some replicates, which take turns. */
async function typicalCells(members) {
  const lists = (await Promise.all(pooled(members).map(picturesOf))).map(({ cells }) => [...cells]);
  const share = ({ rank, replicate }) => (rank + 0.5) / data.counts[replicate], chosen = [];
  for (let k = 0; k < ACROSS && lists.some((list) => list.length); k++) {
    const left = lists.filter((list) => list.length), list = left[k % left.length];
    const distances = list.map((cell) => Math.abs(share(cell) - (k + 0.5) / ACROSS) + (isAtEdge(cell) ? 0.3 / ACROSS : 0));
    chosen.push(...list.splice(distances.indexOf(distances.reduce((a, b) => Math.min(a, b))), 1));
  }
  return chosen.sort((a, b) => (isScored ? a.score - b.score : share(a) - share(b)));
}

const cellText = ({ id, score }) => (Number.isFinite(score) ? `${id} · score ${scoreText(score)}` : id);

function cellButtons(cells) {
  return cells.map((cell, k) => {
    const caption = element("span", { className: "caption" }, Number.isFinite(cell.score) ? scoreText(cell.score) : "");
    return element("button", { className: "cell", title: cellText(cell), onclick: () => enlargeCell(cells, k) }, cellView(cell), caption);
  });
}

function strip(name, members, cells, all = []) {
  const grid = element("div", { className: "cells", role: "group", ariaLabel: name }, ...cellButtons(cells));
  const stopAt = rove(grid, ".cell"), heading = element("h3", {}, name);
  const isWhole = all.length === data.counts[members[0]];
  const more = element("button", { className: "link", ariaExpanded: false, hidden: all.length <= cells.length });
  more.append(isWhole ? `Show all ${count(all.length)}` : `Show ${count(all.length)} of ${count(data.counts[members[0]])}`);
  more.onclick = () => {
    more.ariaExpanded = more.ariaExpanded !== "true";
    grid.replaceChildren(...cellButtons(more.ariaExpanded === "true" ? all : cells));
    stopAt(grid.firstChild);
  };
  const note = element("span", { className: "small" }, all.length ? "" : `${count(members.length)} ${members.length > 1 ? data.nouns : data.noun}`);
  const lead = element("div", { className: "lead" }, heading, all.length ? more : note);
  return element("div", { className: "strip" }, lead, grid, ...(isScored ? [histogram(members)] : []));
}

// The field.

function drawFields(i, fields) {
  const menu = byId("fields");
  byId("field-figure").hidden = !fields.length;
  menu.replaceChildren(...fields.map(({ name }) => element("option", {}, name)));
  menu.hidden = fields.length < 2;
  menu.onchange = () => {
    const field = fields[menu.selectedIndex], isBare = !field.cells.length && data.counts[i] && !data.flags[i]?.[field.name];
    byId("field").replaceChildren(fieldView(field));
    byId("field").ariaLabel = `Enlarge the field ${field.name}`;
    byId("field").onclick = () => enlargeField(i, field);
    byId("field-note").textContent = [menu.hidden && field.name, isBare && "too small here for outlines"].filter(Boolean).join(", ");
  };
  if (fields.length) menu.onchange();
}

function shortageOf(i) {
  const own = data.pictures[i], cause = "To keep this page small,", cure = `Compare fewer ${data.shape ? "plates" : data.nouns} to see more.`;
  if (!own.length) return data.counts[i] ? `${cause} it has no picture of this ${data.noun}. ${cure}` : "";
  return own.some(({ blended }) => blended) ? `${cause} these pictures are coarse, and their channels cannot be shown apart. ${cure}` : "";
}

async function drawWell() {
  const i = state.current, company = companyOf(i), panel = byId("well");
  const z = measureOf("z"), hasZ = z && z !== data.measures[0] && z.values[i] !== null;
  const facts = [...factsOf(i, data.measures[0]), hasZ && `z ${valueText(z, z.values[i])}`, hitRanks.has(i) && `hit ${count(hitRanks.get(i))} of ${count(hitRanks.size)}`];
  byId("name").textContent = data.ids[i];
  byId("facts-line").textContent = facts.filter(Boolean).join(" · ");
  Object.assign(byId("warnings"), { textContent: warningsOf(i).join(" "), hidden: !warningsOf(i).length });
  byId("shortage").textContent = shortageOf(i);
  drawNumbers(i, company);
  drawPeers(i);

  panel.ariaBusy = true;
  const sets = [{ name: `This ${data.noun}`, members: [i] }, ...company];
  const [{ fields, cells }, ...typical] = await Promise.all([picturesOf(i), ...sets.map(({ members }) => typicalCells(members))]);
  if (i !== state.current) return; // the reader has moved on
  const hadFocus = panel.contains(document.activeElement);
  const order = isScored ? "in order of score" : "from the least to the most like their group";
  const strips = sets.flatMap(({ name, members }, k) => (typical[k].length ? strip(name, members, typical[k], k ? [] : cells) : []));
  drawFields(i, fields);
  byId("strips").replaceChildren(element("p", { className: "small", hidden: !strips.length }, `${capital(data.things)} ${order}, at even steps`), ...strips);
  if (hadFocus && !panel.contains(document.activeElement)) panel.focus();
  panel.ariaBusy = false;
}

function startWell() {
  const panel = byId("well");
  const leave = () => {
    if (narrow.matches) update({ panel: false });
    if (panel.contains(document.activeElement) || panel.hidden) (returnTo?.isConnected ? returnTo : document.querySelector(".well[aria-current]"))?.focus();
  };
  byId("strips").style.setProperty("--across", ACROSS);
  byId("previous").onclick = () => openWell((state.current || everyone.length) - 1);
  byId("next").onclick = () => openWell((state.current + 1) % everyone.length);
  byId("close").onclick = shortcuts.escape = leave;
  narrow.onchange = () => update({ panel: !narrow.matches });
  watch(["current", "measure", "panel"], () => {
    panel.hidden = !state.panel;
    if (state.panel) drawWell();
  });
}
