// The confusion matrix. Its cells are one stop for Tab, and the arrows move among those that hold images.

const COMMONEST_MISTAKES = 6;
const percent = (share) => `${Math.floor(100 * share)}%`;

/** For each label, its cells from left to right: {label, predicted, images}, with the surest image first. */
const matrix = data.labelNames.map(() => []);
for (const i of [...everyone].sort((a, b) => data.confidence[b] - data.confidence[a])) {
  const label = data.label[i], predicted = data.predicted[i];
  if (predicted >= 0) (matrix[label][predicted] ??= { label, predicted, images: [] }).images.push(i);
}
matrix.forEach((row, label) => (matrix[label] = row.filter(Boolean)));
const cells = matrix.flat();
const isRight = ({ label, predicted }) => label === predicted;
const mistakes = cells.filter((cell) => !isRight(cell)).sort((a, b) => b.images.length - a.images.length);
const testedOf = (label) => matrix[label].reduce((sum, { images }) => sum + images.length, 0);
const rightOf = (label) => matrix[label].find(isRight)?.images ?? [];

function cellName(cell) {
  return isRight(cell) ? `${labelName(cell.label)}, classified correctly` : `${labelName(cell.label)} taken for ${labelName(cell.predicted)}`;
}

/** The cell that a key leads to. Left and right run on into the next row, so that they reach every cell. */
function cellTowards(from, key) {
  const along = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (along) return cells[cells.indexOf(from) + along] ?? from;
  if (key === "Home" || key === "End") return matrix[from.label].at(key === "Home" ? 0 : -1);
  const rows = { ArrowUp: matrix.slice(0, from.label).reverse(), ArrowDown: matrix.slice(from.label + 1) }[key];
  if (!rows) return null;
  const apart = (cell) => Math.abs(cell.predicted - from.predicted);
  return rows.find((row) => row.length)?.reduce((best, cell) => (apart(cell) < apart(best) ? cell : best)) ?? from;
}

function cellButton(cell) {
  const n = cell.images.length, title = `${cellName(cell)}: ${counted(n, "image")}`;
  const text = n < 1000 || data.labelNames.length < 16 ? count(n) : `${Math.round(n / 1000)}k`;
  cell.button = element("button", { className: isRight(cell) ? "right" : "", title, ariaLabel: title, ariaPressed: false, tabIndex: -1, cell }, text);
  cell.button.style.gridColumn = cell.predicted + 1;
  // By the root of its share of the row, or the few mistakes of a good classifier would be too pale to see.
  cell.button.style.setProperty("--depth", percent(0.08 + 0.8 * Math.sqrt(n / testedOf(cell.label))));
  return cell.button;
}

/** `enter()` goes to the images of the chosen cell. */
function startMatrix(enter) {
  const grid = byId("matrix"), named = (name) => element("span", { title: name }, name);
  const row = (className, lead, rest) => element("div", { className }, element("div", { className: "lead" }, ...lead), element("div", { className: "cells" }, ...rest));
  const columns = data.labelNames.map(named), names = data.labelNames.map(named);
  const rows = matrix.map((own, label) => {
    const share = own.length ? `${Math.round((100 * rightOf(label).length) / testedOf(label))}%` : "–";
    const title = own.length ? `${count(rightOf(label).length)} of ${count(testedOf(label))} right` : "Not tested";
    return row("row", [names[label], element("span", { className: "muted", title }, share)], own.map(cellButton));
  });
  grid.style.setProperty("--classes", rows.length);
  grid.style.setProperty("--longest", Math.max(5, ...data.labelNames.map(({ length }) => length)));
  grid.append(row("row head", ["Label", "Right"].map(named), columns), ...rows);

  function go(cell) {
    update({ cell, panel: true });
    cell.button.focus({ preventScroll: true });
    cell.button.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  grid.onclick = ({ target }) => target.cell && go(target.cell);
  grid.onkeydown = (event) => {
    const from = event.target.cell, next = from && !event.altKey && cellTowards(from, event.key);
    if (from && event.key === "Enter") enter();
    else if (next) go(next);
    else return;
    event.preventDefault();
  };
  const chips = mistakes.slice(0, COMMONEST_MISTAKES).map((cell) => {
    const text = `${labelName(cell.label)} → ${labelName(cell.predicted)}: ${count(cell.images.length)}`;
    return element("button", { className: "chip", title: cellName(cell), onclick: () => go(cell) }, text);
  });
  byId("commonest").append(element("span", { className: "muted" }, chips.length ? "Commonest mistakes:" : "No image was taken for another class."), ...chips);

  let marked = null;
  function mark(cell, chosen) {
    Object.assign(cell.button, { ariaPressed: chosen, tabIndex: chosen ? 0 : -1 });
    for (const part of [rows[cell.label], names[cell.label], columns[cell.predicted]]) part.classList.toggle("chosen", chosen);
  }
  watch(["cell"], ({ cell }) => {
    if (marked) mark(marked, false);
    mark((marked = cell), true);
  });
}
