// The list of classes with their counts, and the ways to label the selection.

const NUMBER_KEYS = "1234567890";

/** An image's label, or else its predicted class, or -1. */
const classOf = (i) => (data.label[i] >= 0 ? data.label[i] : (data.predicted?.[i] ?? -1));

/** Send a change to the selected images, and move on without waiting, so that the next key is never lost. */
async function changeSelected(what, body) {
  const { selection, gathered, current } = state;
  if (!selection.size) return false;
  const saving = change(what, body);
  moveOn([...selection]);
  if (await saving) return true;
  update({ selection, gathered, current });
  return false;
}

function labelSelection(name) {
  return changeSelected("label", { groups: [[name, [...state.selection]]] });
}

function acceptSelection() {
  const rows = [...state.selection];
  const groups = data.labelNames.map((name, k) => [name, rows.filter((i) => classOf(i) === k)]).filter(([, members]) => members.length);
  for (const i of rows) if (data.label[i] >= 0) vouched.add(i);
  if (groups.length) changeSelected("confirm", { groups });
}

/** The images whose labels are taken back are selected, so that the right key can follow a wrong one. */
async function undo() {
  await changes;
  const { label, labelNames, latest } = data;
  if (!(await change("undo")) || !/^(un)?label /.test(latest)) return;
  const rows = everyone.filter((i) => labelNames[label[i]] !== data.labelNames[data.label[i]]);
  if (rows.length !== 1) return gather("Undone", rows);
  batches[state.tab]?.focus(rows[0]);
  moveTo(rows[0]);
}

function editClass(name) {
  const act = (what, to) => (event) => {
    event.preventDefault();
    byId("editor").close();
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
  const labelled = data.labelNames.map(() => 0), totals = [...labelled];
  data.label.forEach((code, i) => {
    if (code >= 0) labelled[code]++;
    if (classOf(i) >= 0) totals[classOf(i)]++;
  });
  const rows = data.labelNames.map((name, k) => {
    const link = (kind, text, title, onclick) => element("button", { className: `link ${kind}`, title, onclick }, text);
    const key = k < NUMBER_KEYS.length ? element("kbd", {}, NUMBER_KEYS[k]) : "";
    const onclick = () => (state.selection.size ? labelSelection(name) : review(name, "sure"));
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
  byId("advice").textContent = !rows.length ? "Select an image, type the name of its class in the box at the bottom, and press Enter."
    : !data.predicted ? "Label an image of a second class, and the classifier starts to predict."
    : "A count is the labelled images and the predicted ones. Click it to review them.";
}

function countClusterLabels() {
  const counts = data.clusters.map(() => new Map());
  data.label.forEach((code, i) => code >= 0 && counts[data.cluster[i]].set(code, (counts[data.cluster[i]].get(code) ?? 0) + 1));
  counts.forEach((found, k) => {
    const labels = [...found].sort((a, b) => b[1] - a[1]);
    Object.assign(data.clusters[k], { labelled: labels.reduce((sum, [, n]) => sum + n, 0), labels: labels.slice(0, 3) });
  });
}

function startClasses() {
  const box = byId("class-name");
  let cameFrom = null;
  shortcuts.l = () => {
    cameFrom = document.activeElement;
    box.select();
  };
  shortcuts.delete = shortcuts.backspace = byId("unlabel").onclick = () => labelSelection("");
  byId("accept").onclick = acceptSelection;
  byId("undo").onclick = undo;
  byId("editor-close").onclick = () => byId("editor").close();
  byId("naming").onsubmit = (event) => {
    event.preventDefault();
    const typed = box.value.trim(), rows = [...state.selection];
    const name = data.labelNames.includes(typed) ? typed : (data.labelNames.find((other) => other.toLowerCase() === typed.toLowerCase()) ?? typed);
    box.value = "";
    if (!rows.length) return change("add", { name, rows });
    box.blur();
    cameFrom?.focus({ preventScroll: true });
    changeSelected("add", { name, rows });
  };
  // Before the lists see them, so that Enter on a selected thumbnail is no click.
  addEventListener("keydown", (event) => {
    if (isTyping(event) || event.altKey) return;
    const command = event.ctrlKey || event.metaKey, { target } = event;
    const place = NUMBER_KEYS.indexOf(/^\d$/.test(event.key) ? event.key : event.code.match(/^Digit(\d)$/)?.[1]);
    const onSelection = target.matches(".tile") ? state.selection.has(target.image) : !target.matches("button, a");
    if (command && event.key === "z") (unanswered || data.latest) && undo();
    else if (command) return;
    else if (place >= 0 && !(event.key in shortcuts)) place < data.labelNames.length ? labelSelection(data.labelNames[place]) : shortcuts.l();
    else if (event.key === "Enter" && onSelection) acceptSelection();
    else return;
    event.preventDefault();
  }, true);
  watch(["labels"], countClusterLabels);
  watch(["labels"], showClasses);
  watch(["selection", "labels"], () => {
    const rows = [...state.selection];
    byId("name-it").textContent = rows.length ? "Label" : "Add class";
    byId("accept").disabled = !rows.some((i) => classOf(i) >= 0);
    byId("unlabel").disabled = !rows.some((i) => data.label[i] >= 0);
  });
}
