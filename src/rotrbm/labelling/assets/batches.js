// The suggested, predicted and doubted images. A batch stays still until it is done, so that nothing moves
// under the pointer, and nothing is confirmed unseen.

const SUGGESTED = 24, REVIEWED = 40, MOST_SKIPPED = 240;
/** With more labels a refit is slow, and a batch comes from the one before. */
const QUICK_REFIT = 2000;
/** Doubted images whose labels the reader has kept. */
const vouched = new Set();
const batches = {};
/** Images whose labels the server has yet to answer for. */
const underWay = new Set();

function labelCaption(i) {
  const code = classOf(i);
  if (code < 0) return [];
  if (data.label[i] >= 0) return [element("span", { className: "given" }, dot(colourOf(code)), labelName(code))];
  return [dot(colourOf(code)), element("span", { className: "guess" }, `${Math.floor(data.confidence[i])}% ${labelName(code)}?`)];
}

function doubtedCaption(i) {
  const rival = predictions.doubted.find(([row]) => row === i)?.[1];
  return [...labelCaption(i), element("span", { className: "guess" }, rival ? `looks like ${rival}` : "\u00a0")];
}

const doubted = () => predictions.doubted.map(([i]) => i).filter((i) => data.label[i] >= 0 && !vouched.has(i));
const reviewedClass = () => data.labelNames.indexOf(byId("review-class").value);
const unconfirmed = () => batches.review.images.filter((i) => data.label[i] < 0);

/** The next images of the reviewed class that were not `passed` over. */
function reviewed(passed) {
  const k = reviewedClass(), order = byId("review-order").value, sign = order === "sure" ? -1 : 1;
  if (order === "labelled") return everyone.filter((i) => k >= 0 && data.label[i] === k);
  const members = everyone.filter((i) => k >= 0 && data.label[i] < 0 && data.predicted?.[i] === k);
  const fresh = members.filter((i) => !passed.has(i));
  if (!fresh.length) passed.clear();
  return (fresh.length ? fresh : members).sort((a, b) => sign * (data.confidence[a] - data.confidence[b])).slice(0, REVIEWED);
}

async function suggested(passed) {
  const without = [...passed].filter((i) => data.label[i] < 0).slice(-MOST_SKIPPED);
  const found = await ask("suggest", { count: SUGGESTED, without });
  if (found?.length !== 0 || !without.length) return found;
  passed.clear();
  return suggested(passed);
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
      const fresh = !narrow.matches && state.current === null && document.activeElement === document.body;
      const working = (fresh || byId(name).contains(document.activeElement)) && !state.selection.size;
      list.show((made.images = images ?? made.images));
      section.querySelector(".empty").hidden = made.images.length > 0;
      section.ariaBusy = false;
      showConfirm();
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
  if (rows.length === 1 && state.tab !== "review") moveTo(next);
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

function showConfirm() {
  const { length } = unconfirmed(), button = byId("confirm-all");
  button.hidden = byId("review-next").hidden = byId("review-order").value === "labelled";
  button.ariaDisabled = !length || byId("review-section").ariaBusy === "true";
  button.textContent = `Confirm ${count(length)} as ${byId("review-class").value || "…"}`;
}

function startBatches() {
  const menu = byId("review-class");
  batch("suggested", suggested);
  batch("review", reviewed);
  batch("doubted", doubted, doubtedCaption);
  for (const [id, name] of [["suggest", "suggested"], ["review-next", "review"]]) {
    byId(id).onclick = () => {
      clearSelection();
      batches[name].load({ pass: true });
    };
  }
  menu.onchange = byId("review-order").onchange = () => review(menu.value, byId("review-order").value);
  byId("confirm-all").onclick = ({ target }) => {
    if (target.ariaDisabled === "true") return;
    change("confirm", { groups: [[menu.value, unconfirmed()]] });
    clearSelection();
    batches.review.load();
  };
  watch(["labels"], () => {
    const chosen = menu.value, names = [...menu.options].map(({ value }) => value);
    if (JSON.stringify(names) !== JSON.stringify(data.labelNames)) {
      menu.replaceChildren(...data.labelNames.map((name) => new Option(name, name, false, name === chosen)));
      if (menu.value !== chosen && state.tab === "review") batches.review.load({ afresh: true });
    }
    byId("doubted-count").textContent = doubted().length || "";
    showConfirm();
  });
  watch(["tab"], () => {
    const here = batches[state.tab];
    if (state.tab !== "suggested" || here.images.every((i) => data.label[i] >= 0)) here?.load({ afresh: true });
  });
}
