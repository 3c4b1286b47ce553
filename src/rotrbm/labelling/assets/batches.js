// The suggested, predicted and doubted images. A batch stays still until it is done, so that nothing moves
// under the pointer, and nothing is confirmed unseen.

const SUGGESTED = 24;
/** This share of the suggested images is drawn at random, to measure the accuracy. */
const RANDOM_SHARE = 1 / 3;
const REVIEWED = 40;
const MOST_SKIPPED = 240;
/** With more labels a refit is slow, and a batch comes from the one before. */
const QUICK_REFIT = 2000;
/** For so long a new screen of the review cannot be confirmed. No two clicks of a double click are further apart. */
const MILLISECONDS_TO_REVIEW = 600;
let mayConfirm = false;
let onlyRandomNext = false;
/** The latest merge that was asked for here, as {name, to}. */
let mergedInto = null;
const batches = {};
/** Images whose labels the server has yet to answer for. */
const underWay = new Set();

function labelCaption(i) {
  const code = classOf(i);
  if (isBlind(i)) return [element("span", { className: "random" }, "random")];
  if (code < 0) return [];
  if (data.label[i] >= 0) return [element("span", { className: "given" }, dot(colourOf(code)), labelName(code))];
  return [dot(colourOf(code)), element("span", { className: "guess" }, `${Math.floor(data.confidence[i])}% ${labelName(code)}?`)];
}

function doubtedCaption(i) {
  const rival = predictions.doubted.find(([row]) => row === i)?.[1];
  return [...labelCaption(i), element("span", { className: "guess" }, rival ? `looks like ${rival}` : "\u00a0")];
}

const doubted = () => predictions.doubted.map(([i]) => i).filter((i) => data.label[i] >= 0 && !data.kept.has(i));
const reviewedClass = () => data.labelNames.indexOf(byId("review-class").value);
const unconfirmed = () => batches.review.images.filter((i) => data.label[i] < 0 && !underWay.has(i));

/** The next images of the reviewed class that were not `passed` over. */
function reviewed(passed) {
  const k = reviewedClass(), order = byId("review-order").value, sign = order === "sure" ? -1 : 1;
  if (order === "labelled") return everyone.filter((i) => k >= 0 && data.label[i] === k);
  const members = everyone.filter((i) => k >= 0 && data.label[i] < 0 && data.predicted?.[i] === k);
  const fresh = members.filter((i) => !passed.has(i));
  if (!fresh.length) passed.clear();
  return (fresh.length ? fresh : members).sort((a, b) => sign * (data.confidence[a] - data.confidence[b])).slice(0, REVIEWED);
}

async function informative(passed, count) {
  const without = [...passed].filter((i) => data.label[i] < 0).slice(-MOST_SKIPPED);
  const found = await ask("suggest", { count, without });
  if (found?.length !== 0 || !without.length) return found;
  passed.clear();
  return informative(passed, count);
}

/** The random images come first, so that they are labelled even if the batch is left half done. */
async function suggested(passed) {
  const size = Math.min(SUGGESTED, data.label.filter((code) => code < 0).length);
  const wanted = onlyRandomNext ? size : Math.floor(RANDOM_SHARE * size);
  onlyRandomNext = false;
  const random = wanted ? await drawAtRandom(wanted) : [];
  if (random.length === SUGGESTED) return random;
  const others = await informative(passed, SUGGESTED - random.length);
  return others && [...random, ...others];
}

/** A tab's list. `next(passed)` gives its images. */
function batch(name, next, caption = labelCaption) {
  const section = byId(`${name}-section`), list = gallery(byId(name), { caption }), passed = new Set();
  let turn = 0;
  const made = {
    images: [],
    focus: list.focus,
    /** With `pass`, the present images are passed over. With `afresh`, those that were come back. */
    async load({ pass = false, afresh = false } = {}) {
      const own = ++turn;
      if (afresh) passed.clear();
      if (pass) made.images.forEach((i) => passed.add(i));
      section.ariaBusy = true;
      showConfirm();
      await changes;
      if (!data.predicted || data.label.filter((code) => code >= 0).length <= QUICK_REFIT) await predicted();
      const images = await next(passed);
      if (own !== turn) return;
      if (state.tab === name) document.querySelector("main").scrollTop = 0;
      const fresh = !narrow.matches && state.current === null && document.activeElement === document.body;
      const asked = document.activeElement === byId("check");
      const inList = byId(name).contains(document.activeElement) || byId("large").open;
      const working = (fresh || asked || inList) && !state.selection.size;
      made.images = images ?? made.images;
      list.show(made.images);
      section.querySelector(".empty").hidden = made.images.length > 0;
      section.ariaBusy = false;
      update({ batch: name });
      if (!working || !made.images.length) return;
      list.focus();
      moveTo(made.images[0]);
    },
  };
  return (batches[name] = made);
}

/** After `rows` are labelled, select the batch's next image if there was one alone, and load the next batch if this is done. */
function moveOn(rows) {
  const here = batches[state.tab], done = new Set(rows), place = here?.images.findLastIndex((i) => done.has(i)) ?? -1;
  const fromTray = byId("tray").contains(document.activeElement);
  clearSelection();
  if (fromTray) focusTab();
  if (place < 0) return;
  const relabelling = state.tab === "doubted" || (state.tab === "review" && byId("review-order").value === "labelled");
  const left = [...here.images.slice(place), ...(relabelling ? [] : here.images.slice(0, place))];
  const next = left.find((i) => !done.has(i) && !underWay.has(i) && (relabelling || data.label[i] < 0));
  for (const i of rows) underWay.add(i);
  changes.then(() => rows.forEach((i) => underWay.delete(i)));
  if (next === undefined) return here.load();
  here.focus(next);
  if (rows.length === 1 && (state.tab !== "review" || byId("large").open)) moveTo(next);
}

function focusTab() {
  if (state.tab === "map") byId("map").focus();
  else if (batches[state.tab]) batches[state.tab].focus();
  else document.querySelector(`[data-tab=${state.tab}]`).focus();
}

function review(name, order) {
  [byId("review-class").value, byId("review-order").value] = [name, order];
  clearSelection();
  update({ tab: "review" });
}

/** The images of the review that have no label, and whose captions still name its class after any refit. */
const stillPredicted = () => unconfirmed().filter((i) => classOf(i) >= 0 && classOf(i) === reviewedClass());

/** Those of them that have been on screen. */
function confirmable() {
  const seen = seenIn(byId("review"));
  return stillPredicted().filter((i) => seen.has(i));
}

function showConfirm() {
  const { length } = confirmable();
  const below = stillPredicted().length - length;
  const changed = unconfirmed().length - stillPredicted().length;
  const button = byId("confirm-all");
  button.hidden = byId("review-next").hidden = byId("review-order").value === "labelled";
  button.ariaDisabled = !length || !mayConfirm || byId("review-section").ariaBusy === "true";
  button.textContent = `Confirm ${count(length)} as ${byId("review-class").value || "…"}`;
  const notes = [];
  if (below && length) notes.push(`Scroll down to include ${count(below)} more.`);
  if (changed) notes.push(`Left out, as the guess has changed: ${count(changed)}.`);
  byId("review-below").textContent = button.hidden ? "" : notes.join(" ");
}

function confirmReview() {
  if (byId("confirm-all").ariaDisabled === "true") return;
  change("confirm", { groups: [[byId("review-class").value, confirmable()]] });
  clearSelection();
  batches.review.load();
}

/** Fill the review's menu with the classes. The class under review stays so under a new name. */
function showClassMenu() {
  const menu = byId("review-class");
  const names = [...menu.options].map(({ value }) => value);
  if (JSON.stringify(names) === JSON.stringify(data.labelNames)) return;
  let chosen = menu.value;
  if (!data.labelNames.includes(chosen)) {
    const atItsPlace = data.labelNames[menu.selectedIndex];
    if (names.length === data.labelNames.length && !names.includes(atItsPlace)) chosen = atItsPlace;
    else if (mergedInto?.name === chosen) chosen = mergedInto.to;
  }
  menu.replaceChildren(...data.labelNames.map((name) => new Option(name, name, false, name === chosen)));
  if (menu.value !== chosen && state.tab === "review") batches.review.load({ afresh: true });
}

function startBatches() {
  const menu = byId("review-class");
  let timer = null;
  batch("suggested", suggested);
  batch("review", reviewed);
  batch("doubted", doubted, doubtedCaption);
  for (const [id, name] of [["suggest", "suggested"], ["review-next", "review"]]) {
    byId(id).onclick = onFirstClick(() => {
      clearSelection();
      batches[name].load({ pass: true });
    });
  }
  byId("check").onclick = () => {
    onlyRandomNext = true;
    batches.suggested.images = []; // so that the tab loads a batch
    clearSelection();
    update({ tab: "suggested" });
  };
  menu.onchange = byId("review-order").onchange = () => review(menu.value, byId("review-order").value);
  byId("confirm-all").onclick = onFirstClick(confirmReview);
  watch(["batch"], ({ batch: name }) => {
    if (name !== "review") return;
    mayConfirm = false;
    clearTimeout(timer);
    timer = setTimeout(() => {
      mayConfirm = true;
      showConfirm();
    }, MILLISECONDS_TO_REVIEW);
  });
  watch(["labels"], () => {
    showClassMenu();
    byId("doubted-count").textContent = doubted().length || "";
  });
  watch(["labels", "seen", "batch"], showConfirm);
  watch(["tab"], () => {
    const here = batches[state.tab];
    if (state.tab !== "suggested" || here.images.every((i) => data.label[i] >= 0)) here?.load({ afresh: true });
  });
}
