// Talking to the server. The page shows a label only once the server has said that it is on disk.
//
// A page that uses this defines labelsChanged.

const token = new URLSearchParams(location.search).get("token");
const POLL_MILLISECONDS = 2000;
const GONE = "The server has stopped. All that was shown as saved is on disk: run the same command, and open its new address.";
let version = 0;
let unanswered = 0;
let refused = false;
let polling = true;
/** It resolves when all changes that were sent so far have been answered. */
let changes = Promise.resolve();

/** It says what undo or redo did, until the next change. It floats, so that no image moves under the pointer. */
const retraced = document.body.appendChild(element("p", { id: "retraced", className: "notice", role: "status", hidden: true }));

function complain(text) {
  byId("trouble").hidden = !text;
  byId("trouble").firstChild.textContent = text;
}

/** The server's answer, or null once the reader has been told why there is none. */
async function ask(what, body = {}) {
  try {
    const headers = { "Content-Type": "application/json", "X-Token": token };
    const response = await fetch(`api/${what}`, { method: "POST", headers, body: JSON.stringify(body) });
    if (response.ok) return await response.json();
    complain(response.status === 403 ? GONE : await response.text());
  } catch {
    if (polling) complain(GONE);
  }
  return null;
}

function showSaved() {
  let text = "Saved";
  if (unanswered) text = "Saving…";
  else if (refused) text = "Not saved";
  byId("saved").textContent = text;
  byId("saved").classList.toggle("failed", refused && !unanswered);
}

/** Send a change, after all earlier ones. It resolves to whether the change was saved. */
function change(what, body = {}) {
  if (!unanswered) refused = false;
  unanswered++;
  complain("");
  retraced.hidden = true;
  showSaved();
  changes = changes.then(async () => {
    const answer = await ask(what, { ...body, version });
    unanswered--;
    refused ||= !answer;
    if (answer) takeLabels(answer);
    showSaved();
    return Boolean(answer);
  });
  return changes;
}

function takeLabels(answer) {
  const isNew = answer.version > version;
  if (isNew) {
    version = answer.version;
    const { classes: labelNames, codes: label, latest, undone, notice } = answer;
    Object.assign(data, { labelNames, label, latest, undone, notice, kept: new Set(answer.kept) });
    Object.assign(byId("undo"), { disabled: !latest, title: latest ? `Undo: ${latest} (Ctrl-Z)` : "" });
    Object.assign(byId("redo"), { disabled: !undone, title: undone ? `Redo: ${undone} (Ctrl-Shift-Z)` : "" });
  }
  byId("notice").textContent = answer.trouble || data.notice;
  byId("notice").hidden = !byId("notice").textContent;
  if (isNew) labelsChanged();
}

/** Undo or redo. It resolves to the images that got or lost a label by it, unless a whole class changed. */
async function stepThroughHistory(direction) {
  await changes;
  const { label, labelNames } = data;
  const description = direction === "undo" ? data.latest : data.undone;
  if (!description || !(await change(direction))) return [];
  retraced.textContent = `${direction === "undo" ? "Undone" : "Redone"}: ${description}`;
  retraced.hidden = false;
  if (labelNames.length === data.labelNames.length && labelNames.some((name, k) => name !== data.labelNames[k])) return []; // renamed
  return everyone.filter((i) => labelNames[label[i]] !== data.labelNames[data.label[i]]);
}

/** "undo" or "redo", if a key stands for one. */
function directionOf({ key, ctrlKey, metaKey, shiftKey }) {
  if (!ctrlKey && !metaKey) return null;
  if (key.toLowerCase() === "z") return shiftKey ? "redo" : "undo";
  return key === "y" ? "redo" : null;
}

const NUMBER_KEYS = "1234567890";

/** The place of the class whose number key was pressed, or -1. On some keyboards a digit needs Shift. */
function placeOfKey({ key, code }) {
  if (/^\d$/.test(key)) return NUMBER_KEYS.indexOf(key);
  return key in shortcuts ? -1 : NUMBER_KEYS.indexOf(code.match(/^Digit(\d)$/)?.[1]);
}

/** A handler that ignores the second click of a double click, which would label the next image too. */
function onFirstClick(act) {
  return (event) => event.detail > 1 || act();
}

/** Take in what another tab or a spreadsheet has changed. */
async function poll() {
  if (!polling) return;
  const idle = unanswered || (version && document.hidden);
  const answer = idle ? null : await ask("labels", { version });
  if (answer) takeLabels(answer);
  setTimeout(poll, POLL_MILLISECONDS);
}

function fetchSheet(view, rows) {
  return ask("sheet", { view, rows });
}

byId("trouble").lastChild.onclick = () => complain("");
addEventListener("beforeunload", (event) => unanswered && event.preventDefault());
