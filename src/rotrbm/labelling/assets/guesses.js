// The classifier's guesses, and how good they are.

/** The server's latest predictions, whose codes are places in its own `classes`. */
let predictions = { version: 0, classes: [], predicted: null, doubted: [] };
let predicting = null;
/** The server's latest word on how good they are, and the request for a newer one. */
let assessment = { version: 0 };
let assessing = null;
/** The images that were drawn at random. A guess beside one would sway the label that tests that guess. */
const drawn = new Set();
/** The class of each image's guess, those of the drawn images too. It is for counting only. */
let guessed = null;
/** The name and the confidence of the guess that each selected image was selected with. */
const heldGuesses = new Map();

const isBlind = (i) => drawn.has(i) && data.label[i] < 0;

function labelsChanged() {
  showGuesses();
  predicted();
}

/** Tell the page of new labels or predictions, which may be of classes that have since been renamed. */
function showGuesses() {
  const places = predictions.classes.map((name) => data.labelNames.indexOf(name));
  guessed = predictions.predicted?.map((code) => places[code]);
  data.predicted = guessed?.slice();
  data.confidence = predictions.confidence?.slice();
  if (guessed) {
    // A refit must not change a guess in the moment between reading it and pressing Enter.
    for (const [i, { name, confidence }] of heldGuesses) {
      if (!data.labelNames.includes(name)) continue;
      data.predicted[i] = data.labelNames.indexOf(name);
      data.confidence[i] = confidence;
    }
    for (const i of drawn) data.predicted[i] = -1;
  }
  update({ labels: true });
}

function holdGuesses() {
  let released = false;
  for (const i of heldGuesses.keys()) {
    if (state.selection.has(i)) continue;
    heldGuesses.delete(i);
    released ||= data.label[i] < 0 && data.predicted?.[i] !== guessed?.[i];
  }
  for (const i of state.selection) {
    if (heldGuesses.has(i) || !(data.predicted?.[i] >= 0)) continue;
    heldGuesses.set(i, { name: data.labelNames[data.predicted[i]], confidence: data.confidence[i] });
  }
  if (released) showGuesses();
}

function showLearning() {
  document.body.dataset.learning = predicting || assessing ? "yes" : "no";
}

/** It resolves when the predictions have caught up with the labels. */
function predicted() {
  async function catchUp() {
    while (predictions.version < version) {
      const answer = await ask("predictions");
      if (!answer) break;
      predictions = answer;
      answer.drawn.forEach((i) => drawn.add(i));
      showGuesses();
      assess();
    }
  }
  predicting ??= catchUp().finally(() => {
    predicting = null;
    showLearning();
  });
  showLearning();
  return predicting;
}

/** Bring the accuracy up to date. The learning curve may need fits of its own, so no batch waits for it. */
function assess() {
  async function catchUp() {
    while (assessment.version < predictions.version) {
      const answer = await ask("accuracy");
      if (!answer) break;
      assessment = answer;
      showAccuracy();
    }
  }
  assessing ??= catchUp().finally(() => {
    assessing = null;
    showLearning();
  });
}

/** Up to `count` images at random, whose guesses are hidden from now on. */
async function drawAtRandom(count) {
  const found = (await ask("draw", { count })) ?? [];
  found.forEach((i) => drawn.add(i));
  if (found.length) showGuesses();
  return found;
}

/** The labels of an image's neighbours are as good as a guess, so a random image shows none. */
function neighboursOf(i) {
  return isBlind(i) ? [] : ask("nearest", { rows: [i], count: 12, without: [], unlabelled: false });
}

function alikeTo(rows, without) {
  return ask("nearest", { rows, count: 24, without, unlabelled: true });
}

const percent = (share) => `${Math.round(100 * share)}%`;
const AUDIT = "For counts with intervals, run rotrbm audit.";
const VERDICTS = {
  rising: ["Go on.", "The classifier is still improving."],
  unclear: ["Go on.", "It is too early to tell whether more labels would help."],
  flat: ["You can stop.", `The later half of your labels has brought little gain. ${AUDIT}`],
  good: ["You can stop.", `Few wrong guesses are left here, so more labels would teach little. ${AUDIT}`],
  complete: ["You can stop.", "The classifier has learned from every image here."],
};

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

/** Accuracy against the number of labels, with each point's interval as a bar. */
function showCurve(curve) {
  const box = { left: 34, right: 250, top: 8, bottom: 100 };
  const most = Math.max(...curve.map(({ labels }) => labels));
  const floor = Math.min(0.5, Math.floor(4 * Math.min(...curve.map(({ low }) => low))) / 4);
  const x = (labels) => box.left + ((box.right - box.left) * labels) / (most || 1);
  const y = (share) => box.bottom - ((box.bottom - box.top) * (share - floor)) / (1 - floor);
  const levels = [0, 0.25, 0.5, 0.75, 1].filter((share) => share >= floor);
  byId("curve").replaceChildren(
    ...levels.map((share) => shape("line", { class: "grid", x1: box.left, x2: box.right + 8, y1: y(share), y2: y(share) })),
    ...levels.map((share) => shape("text", { class: "level", x: box.left - 4, y: y(share) + 4 }, percent(share))),
    ...curve.map(({ labels, low, high }) => shape("line", { class: "interval", x1: x(labels), x2: x(labels), y1: y(low), y2: y(high) })),
    shape("polyline", { points: curve.map(({ labels, accuracy }) => `${x(labels)},${y(accuracy)}`).join(" ") }),
    ...curve.map(({ labels, accuracy }) => shape("circle", { cx: x(labels), cy: y(accuracy), r: 3 })),
    shape("text", { x: box.left, y: box.bottom + 15 }, "0"),
    shape("text", { x: (box.left + box.right) / 2, y: box.bottom + 15 }, "labels"),
    shape("text", { x: box.right, y: box.bottom + 15 }, count(most)),
  );
}

function showAccuracy() {
  const { verdict, needed, accuracy, low, high, sample, curve } = assessment;
  const known = verdict !== "unknown";
  const [advice, reason] = VERDICTS[verdict] ?? ["", `Label ${count(needed)} more of the random images for a first estimate.`];
  byId("accuracy-section").hidden = !guessed;
  byId("check").hidden = verdict === "complete";
  byId("accuracy").textContent = known ? percent(accuracy) : "not known yet";
  byId("interval").replaceChildren();
  if (known) {
    const basis = element("span", {}, `, from a random sample of ${count(sample)}`);
    byId("interval").append(`95% interval ${percent(low)} to ${percent(high)}`, basis);
  }
  byId("verdict").replaceChildren(element("strong", {}, advice), element("span", {}, ` ${reason}`));
  byId("verdict").dataset.verdict = verdict;
  byId("curve").toggleAttribute("hidden", curve.length < 2);
  if (curve.length >= 2) showCurve(curve);
}

function startGuesses() {
  watch(["selection"], holdGuesses);
  watch(["current", "labels"], () => byId("about").classList.toggle("blind", isBlind(state.current)));
}
