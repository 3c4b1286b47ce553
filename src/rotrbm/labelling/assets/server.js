// Talking to the server. The page shows a label only once the server has said that it is on disk.

const token = new URLSearchParams(location.search).get("token");
const POLL_MILLISECONDS = 2000;
const GONE = "The server has stopped. All that was shown as saved is on disk: run the same command, and open its new address.";
let version = 0, unanswered = 0, refused = false, changes = Promise.resolve(), predicting = null;
/** The server's latest predictions, whose codes are places in its own `classes`. */
let predictions = { version: 0, predicted: null, doubted: [] };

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
    complain(GONE);
  }
  return null;
}

function showSaved() {
  byId("saved").textContent = unanswered ? "Saving…" : refused ? "Not saved" : "Saved";
  byId("saved").classList.toggle("failed", refused && !unanswered);
}

/** Send a change, after all earlier ones. It resolves to whether the change was saved. */
function change(what, body = {}) {
  if (!unanswered++) refused = false;
  complain("");
  showSaved();
  return (changes = changes.then(async () => {
    const answer = await ask(what, { ...body, version });
    unanswered--;
    refused ||= !answer;
    if (answer) takeLabels(answer);
    showSaved();
    return Boolean(answer);
  }));
}

function takeLabels({ version: newest, classes, codes, latest }) {
  if (newest <= version) return;
  [version, data.labelNames, data.label, data.latest] = [newest, classes, codes, latest];
  Object.assign(byId("undo"), { disabled: !latest, title: latest ? `Undo: ${latest} (Ctrl-Z)` : "" });
  announce();
  predicted();
}

/** Tell the page of new labels or predictions, which may be of classes that have since been renamed. */
function announce() {
  const places = predictions.classes?.map((name) => data.labelNames.indexOf(name));
  data.predicted = predictions.predicted?.map((code) => places[code]);
  data.confidence = predictions.confidence;
  update({ labels: true });
}

/** It resolves when the predictions have caught up with the labels. */
function predicted() {
  async function catchUp() {
    document.body.dataset.learning = "yes";
    while (predictions.version < version) {
      const answer = await ask("predictions");
      if (!answer) break;
      predictions = answer;
      announce();
    }
    document.body.dataset.learning = "no";
  }
  return (predicting ??= catchUp().finally(() => (predicting = null)));
}

/** Take in what another tab has changed. */
async function poll() {
  const answer = unanswered || (version && document.hidden) ? null : await ask("labels", { version });
  if (answer) takeLabels(answer);
  setTimeout(poll, POLL_MILLISECONDS);
}

function fetchSheet(view, rows) {
  return ask("sheet", { view, rows });
}

function neighboursOf(i) {
  return ask("nearest", { rows: [i], count: 12, without: [], unlabelled: false });
}

function alikeTo(rows, without) {
  return ask("nearest", { rows, count: 24, without, unlabelled: true });
}

addEventListener("beforeunload", (event) => unanswered && event.preventDefault());
