// The list of classes with their counts, and the ways to label the selection.

/** An image's label, or else the guess that is shown for it, or -1. */
const classOf = (i) => (data.label[i] >= 0 ? data.label[i] : (data.predicted?.[i] ?? -1));

/** Send a change to `rows`, and move on without waiting, so that the next key is never lost. */
async function changeRows(rows, what, body) {
  const { selection, gathered, current } = state;
  const saving = change(what, body);
  moveOn(rows);
  if (!(await saving)) update({ selection, gathered, current });
}

function labelSelection(name) {
  withSelection((rows) => changeRows(rows, "label", { groups: [[name, rows]] }));
}

function unlabelSelection() {
  const rows = [...state.selection];
  if (rows.length) changeRows(rows, "label", { groups: [["", rows]] });
}

/** Give the selected images the labels that are shown under them. One that has a label keeps it. */
function acceptSelection() {
  if (![...state.selection].some((i) => classOf(i) >= 0)) return;
  withSelection((chosen) => {
    const rows = chosen.filter((i) => classOf(i) >= 0);
    const groups = data.labelNames.map((name, k) => [name, rows.filter((i) => classOf(i) === k)]);
    if (rows.length) changeRows(rows, "confirm", { groups: groups.filter(([, members]) => members.length) });
  });
}

/** Undo or redo. The images that it changes are selected, so that the right key can follow a wrong one. */
async function retrace(direction) {
  const rows = await stepThroughHistory(direction);
  if (state.tab === "doubted" && !rows.length) batches.doubted.load();
  if (rows.length !== 1) return gather(direction === "undo" ? "Undone" : "Redone", rows);
  batches[state.tab]?.focus(rows[0]);
  moveTo(rows[0]);
}

function editClass(name) {
  const act = (what, to) => (event) => {
    event.preventDefault();
    byId("editor").close();
    if (what === "merge") mergedInto = { name, to: to.value };
    change(what, { name, to: to?.value });
  };
  const others = data.labelNames.filter((other) => other !== name);
  byId("editor-title").textContent = byId("new-name").value = name;
  byId("merge-into").replaceChildren(...others.map((other) => new Option(other, other)));
  byId("merging").hidden = !others.length;
  byId("renaming").onsubmit = act("rename", byId("new-name"));
  byId("merging").onsubmit = act("merge", byId("merge-into"));
  byId("delete-class").onclick = act("delete");
  byId("editor").showModal();
  byId("new-name").select();
}

function showClasses() {
  const labelled = data.labelNames.map(() => 0);
  const totals = [...labelled];
  data.label.forEach((code, i) => {
    if (code >= 0) labelled[code]++;
    const counting = code >= 0 ? code : guessed?.[i];
    if (counting >= 0) totals[counting]++;
  });
  const rows = data.labelNames.map((name, k) => {
    const link = (kind, text, title, onclick) => element("button", { className: `link ${kind}`, title, onclick }, text);
    const key = k < NUMBER_KEYS.length ? element("kbd", {}, NUMBER_KEYS[k]) : "";
    const onclick = onFirstClick(() => (state.selection.size ? labelSelection(name) : review(name, "sure")));
    const bar = element("span", { className: "bar" }), share = totals[k] / data.ids.length;
    Object.assign(bar.style, { background: colourOf(k), width: `${(100 * totals[k]) / Math.max(1, ...totals)}%` });
    return element(
      "div",
      { className: "class" },
      element("button", { className: "give", title: `Label the selection as ${name}`, onclick }, key, dot(colourOf(k)), element("span", { className: "name" }, name)),
      link("labelled", count(labelled[k]), `Show the images labelled ${name}`, () => review(name, "labelled")),
      link("total", data.predicted ? count(totals[k]) : "–", `${(100 * share).toFixed(1)}% of the images. Review the predicted ones.`, () => review(name, "sure")),
      Object.assign(link("edit", "⋯", "Rename, merge or delete", () => editClass(name)), { ariaLabel: `Rename, merge or delete ${name}` }),
      bar,
    );
  });
  // Replacing a button between the press and the release would lose the click.
  const old = [...byId("classes").children];
  if (old.length === rows.length && old.every((row, k) => row.querySelector(".name").textContent === data.labelNames[k])) {
    old.forEach((row, k) => {
      for (const part of [".labelled", ".total"]) {
        const { textContent, title } = rows[k].querySelector(part);
        Object.assign(row.querySelector(part), { textContent, title });
      }
      row.lastChild.replaceWith(rows[k].lastChild);
    });
  } else {
    refill(byId("classes"), rows);
    byId("class-names").replaceChildren(...data.labelNames.map((name) => new Option(name, name)));
  }
  byId("progress").textContent = `${count(labelled.reduce((a, b) => a + b, 0))} of ${counted(data.ids.length, "image")} labelled`;
  let advice = "A count is the labelled images and the predicted ones. Click it to review them.";
  if (!rows.length) advice = "Select an image, type the name of its class in the box at the bottom, and press Enter.";
  else if (!data.predicted) advice = "Label an image of a second class, and the classifier starts to predict.";
  byId("advice").textContent = advice;
}

function countClusterLabels() {
  const counts = data.clusters.map(() => new Map());
  data.label.forEach((code, i) => code >= 0 && counts[data.cluster[i]].set(code, (counts[data.cluster[i]].get(code) ?? 0) + 1));
  counts.forEach((found, k) => {
    const labels = [...found].sort((a, b) => b[1] - a[1]);
    Object.assign(data.clusters[k], { labelled: labels.reduce((sum, [, n]) => sum + n, 0), labels: labels.slice(0, 3) });
  });
}

/** What a key does to the labels, or null. */
function actionOfKey(event) {
  const { target, key } = event;
  const direction = directionOf(event);
  if (direction) return () => retrace(direction);
  if (event.ctrlKey || event.metaKey) return null;
  const place = placeOfKey(event);
  if (place >= data.labelNames.length) return shortcuts.l;
  if (place >= 0) return () => labelSelection(data.labelNames[place]);
  if (key === "Delete" || key === "Backspace") return unlabelSelection;
  const onSelection = target.matches(".tile") ? state.selection.has(target.image) : !target.matches("button, a");
  return key === "Enter" && onSelection ? acceptSelection : null;
}

function onLabellingKey(event) {
  const inLargeView = byId("large").open;
  // A held Enter would go on to press whichever button has the focus.
  if (event.repeat && event.key === "Enter") return event.preventDefault();
  if ((isTyping(event) && !inLargeView) || event.altKey) return;
  const act = actionOfKey(event);
  if (!act) return;
  event.preventDefault();
  if (event.repeat && !directionOf(event)) return;
  if (inLargeView) moveTo(state.current); // only what the view shows
  act();
}

function startClasses() {
  const box = byId("class-name");
  let cameFrom = null;
  shortcuts.l = () => {
    byId("large").close();
    cameFrom = document.activeElement;
    box.select();
  };
  byId("unlabel").onclick = onFirstClick(unlabelSelection);
  byId("accept").onclick = onFirstClick(acceptSelection);
  byId("undo").onclick = () => retrace("undo");
  byId("redo").onclick = () => retrace("redo");
  byId("editor-close").onclick = () => byId("editor").close();
  byId("naming").onsubmit = (event) => {
    event.preventDefault();
    const name = box.value;
    box.value = "";
    if (!state.selection.size) return change("add", { name, rows: [] });
    box.blur();
    cameFrom?.focus({ preventScroll: true });
    withSelection((rows) => changeRows(rows, "add", { name, rows }));
  };
  // Before the lists see them, so that Enter on a selected thumbnail is no click.
  addEventListener("keydown", onLabellingKey, true);
  watch(["labels"], countClusterLabels);
  watch(["labels"], showClasses);
  watch(["selection", "labels"], () => {
    const rows = [...state.selection];
    byId("name-it").textContent = rows.length ? "Label" : "Add class";
    byId("accept").disabled = !rows.some((i) => classOf(i) >= 0);
    byId("unlabel").disabled = !rows.some((i) => data.label[i] >= 0);
  });
}
