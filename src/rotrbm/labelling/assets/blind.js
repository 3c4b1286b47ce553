// The blind page: one image at a time, with no name and no guess.

const stage = viewer(byId("stage"));
const strip = gallery(byId("strip"), { caption: (i) => (data.label[i] < 0 ? ["\u00a0"] : [element("span", { className: "given" }, labelName(data.label[i]))]) });

function labelsChanged() {
  update({ labels: true });
}

function go(i) {
  moveTo(i);
  [...byId("strip").querySelectorAll(".tile")][i]?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

/** The first image after `i` that has no answer, from the start again if need be. */
function nextWithout(i) {
  return [...everyone.slice(i + 1), ...everyone.slice(0, Math.max(i, 0))].find((other) => data.label[other] < 0);
}

async function answer(name) {
  const i = state.current;
  if (!stage.isShowing(i)) return;
  const saving = change("add", { name, rows: [i] });
  go(nextWithout(i) ?? i);
  if (!(await saving)) go(i);
}

async function retrace(direction) {
  const [first] = await stepThroughHistory(direction);
  if (first !== undefined) go(first);
}

function showAnswers() {
  const answered = data.label.filter((code) => code >= 0).length;
  const names = [...byId("classes").querySelectorAll(".name")].map((name) => name.textContent);
  if (JSON.stringify(names) !== JSON.stringify(data.labelNames)) {
    refill(byId("classes"), data.labelNames.map((name, k) => {
      const key = k < NUMBER_KEYS.length ? element("kbd", {}, NUMBER_KEYS[k]) : "";
      return element("button", { className: "give", onclick: onFirstClick(() => answer(name)) }, key, element("span", { className: "name" }, name));
    }));
  }
  [...byId("classes").children].forEach((button, k) => (button.ariaPressed = data.label[state.current] === k));
  byId("progress").textContent = `${count(answered)} of ${counted(everyone.length, "image")} labelled`;
  byId("position").textContent = state.current === null ? "" : `Image ${count(state.current + 1)}`;
  byId("done").disabled = answered < everyone.length;
  byId("complete").hidden = byId("done").disabled;
}

function showCounts({ class: names, predicted, estimate, low, high }) {
  const cell = (text) => element("td", {}, text);
  const rows = names.map((name, k) => {
    const figures = [count(predicted[k]), count(estimate[k]), `${count(low[k])} to ${count(high[k])}`];
    return element("tr", {}, element("th", { scope: "row" }, name), ...figures.map(cell));
  });
  byId("counts").replaceChildren(...rows);
  byId("finished-basis").textContent = `These counts of the whole set rest on your ${counted(everyone.length, "label")}.`;
}

async function finish() {
  await changes;
  const counts = byId("done").disabled ? null : await ask("finish");
  if (!counts) return;
  polling = false;
  removeEventListener("keydown", onKey, true);
  showCounts(counts);
  byId("finished").showModal();
}

function onKey(event) {
  if (isTyping(event) || event.altKey) return;
  const direction = directionOf(event);
  const place = placeOfKey(event);
  const step = event.target.matches("input, .tile") ? 0 : { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (direction) retrace(direction);
  else if (event.ctrlKey || event.metaKey) return;
  else if (event.repeat && !step) {
    if (place < 0 && event.key !== "Enter") return; // a held key labels one image
  } else if (place >= 0 && place < data.labelNames.length) answer(data.labelNames[place]);
  else if (step) go(Math.min(Math.max(state.current + step, 0), everyone.length - 1));
  else if (event.key === "l") byId("class-name").select();
  else if (event.key === "c") shortcuts.c();
  else return;
  event.preventDefault();
}

byId("naming").onsubmit = (event) => {
  event.preventDefault();
  const box = byId("class-name");
  if (!stage.isShowing(state.current)) return;
  answer(box.value);
  box.value = "";
  box.blur();
};
byId("undo").onclick = () => retrace("undo");
byId("redo").onclick = () => retrace("redo");
byId("done").onclick = finish;
// The server has stopped by then, so there is no page to go back to.
byId("finished").onclose = () => byId("finished").showModal();
addEventListener("keydown", onKey, true);
watch(["labels", "current"], showAnswers);
watch(["current"], () => {
  stage.show(state.current);
  const next = nextWithout(state.current);
  if (next !== undefined) closeupOf(next);
});
startDisplay();
followField([byId("stage-field")]);
poll().then(() => {
  strip.show(everyone, everyone.length);
  go(nextWithout(-1) ?? 0);
});
