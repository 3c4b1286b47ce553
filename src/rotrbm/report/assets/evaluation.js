// The page of a classifier's mistakes: the images of a cell, the labels in doubt, and one image enlarged.

const EXAMPLES = 3;
const isPictured = (i) => i < data.pictured;
const line = (...parts) => element("span", {}, ...parts);
const nameLine = (i) => element("span", { className: "id" }, element("bdi", {}, data.ids[i]));
const idsOf = (images) => images.map((i) => data.ids[i]);
const doubts = new Set(data.doubted);
let enlarged = null; // or {list, i}

/** A few of the images of a class that were classified correctly with the most confidence, to compare `i` with. */
function examples(label, i) {
  const images = rightOf(label).filter((other) => isPictured(other) && other !== i).slice(0, EXAMPLES);
  const pictures = images.map((other) => Object.assign(picture(other), { title: data.ids[other] }));
  return images.length ? element("figure", {}, element("figcaption", {}, `Clear cases of ${labelName(label)}`), ...pictures) : "";
}

/** A key to the overlay's tints, in which a click shows a channel alone. */
function makeChannelKey() {
  const chips = look.channels.map(({ name, tint }, k) => {
    const onclick = () => update({ channel: state.channel === k ? -1 : k });
    return element("button", { className: "chip", ariaPressed: false, onclick }, dot(`rgb(${tint.map((share) => 255 * share)})`), name);
  });
  watch(["channel"], () => chips.forEach((chip, k) => (chip.ariaPressed = state.channel === k)));
  return line(...chips);
}
const channelKey = !look.colour && look.channels.length > 1 && makeChannelKey();

/** Show image `i` of the gallery `list` in the dialog. */
function enlarge(list, i) {
  const images = list.images(), place = images.indexOf(i), tested = data.predicted[i] >= 0;
  const facts = [["Label", labelName(data.label[i])]];
  if (tested) facts.push(["Taken for", `${labelName(data.predicted[i])} (${percent(data.confidence[i])} sure)`]);
  if (doubts.has(i)) facts.push(["In doubt", `All the other labels suggest ${labelName(data.suggested[i])} (${percent(data.support[i])} sure).`]);
  if (channelKey) facts.push(["Channels", channelKey]);
  const classes = new Set([data.label[i], doubts.has(i) ? data.suggested[i] : data.predicted[i]]);
  enlarged = { list, i };
  byId("large-title").textContent = data.ids[i];
  byId("large-place").textContent = `${count(place + 1)} of ${count(images.length)}`;
  byId("large-picture").replaceChildren(picture(i));
  byId("examples").replaceChildren(...[...classes].map((label) => examples(label, i)));
  const focused = document.activeElement;
  listFacts(byId("facts"), facts);
  if (byId("facts").contains(focused)) focused.focus(); // a button of the key, which has just been moved
  if (!byId("large").open) byId("large").showModal();
}

function startLargeView() {
  const dialog = byId("large");
  function step(by) {
    const { list, i } = enlarged, images = list.images();
    enlarge(list, images.at((images.indexOf(i) + by) % images.length));
  }
  byId("large-previous").onclick = () => step(-1);
  byId("large-next").onclick = () => step(1);
  byId("large-close").onclick = () => dialog.close();
  dialog.onkeydown = (event) => {
    const act = { ArrowLeft: () => step(-1), ArrowRight: () => step(1), c: shortcuts.c }[event.key];
    if (!act || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    act();
  };
  dialog.onclose = () => enlarged.list.focus(enlarged.i);
}

function startCell() {
  const caption = (i) => [line(element("strong", {}, `${percent(data.confidence[i])} sure`)), nameLine(i)];
  const members = gallery(byId("members"), { caption, open: (i) => enlarge(members, i) });
  const back = () => state.cell.button.focus();
  watch(["cell"], ({ cell }) => {
    const n = cell.images.length, shown = cell.images.filter(isPictured);
    const part = shown.length === n ? "The surest come first." : `The page pictures ${count(shown.length)}, the surest first, and has the ids of all.`;
    byId("name").textContent = cellName(cell);
    byId("cell-count").textContent = `${count(n)} of the ${counted(testedOf(cell.label), "tested image")} with this label. ${n > 1 || !shown.length ? part : ""}`;
    byId("cell").scrollTop = 0;
    members.show(shown);
  });
  watch(["panel"], () => (byId("cell").hidden = !state.panel));
  narrow.addEventListener("change", () => update({ panel: !narrow.matches }));
  byId("cell-save").onclick = () => downloadIds(cellName(state.cell), idsOf(state.cell.images));
  byId("close").onclick = () => {
    update({ panel: false });
    back();
  };
  shortcuts.escape = shortcuts.m = back;
  startMatrix(() => {
    update({ panel: true });
    members.focus();
  });
}

function showDoubts() {
  const shown = data.doubted.slice(0, data.mostDoubted).filter(isPictured), n = data.doubted.length;
  const caption = (i) => [line(element("strong", {}, labelName(data.label[i]))), line(`→ ${labelName(data.suggested[i])}`), nameLine(i)];
  const list = gallery(byId("doubted"), { caption, open: (i) => enlarge(list, i) });
  const part = shown.length < n ? `, and these are the first ${count(shown.length)}` : "";
  const found = `${count(n)} of the ${counted(everyone.length, "label")} ${n === 1 ? "is" : "are"} in doubt${part}. Correct any that are wrong, and train again.`;
  byId("doubt-count").textContent = n ? found : "No label is in doubt.";
  byId("doubt-save").hidden = !n;
  byId("doubt-save").onclick = () => downloadIds("labels-in-doubt", idsOf(data.doubted));
  list.show(shown);
}

startDisplay();
startKeys();
startSectionLinks();
startLargeView();
startCell();
showDoubts();
update({ cell: mistakes[0] ?? cells[0], panel: state.panel });
