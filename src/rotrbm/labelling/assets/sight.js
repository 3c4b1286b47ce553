// What the reader has seen. No other image is labelled, unless the reader says so in as many words.

/** The list that the reader last worked in. A selection in another one may have been forgotten. */
let activeList = null;
/** Selected images that were picked one by one on the map, where they have no tile. */
const pickedOnMap = new Set();

/** Whether the middle of `picture` is drawn, inside the window, and under nothing else. */
function isOnScreen(picture) {
  if (!picture || picture.classList.contains("waiting")) return false;
  const { x, y, width, height } = picture.getBoundingClientRect();
  return width > 0 && document.elementFromPoint(x + width / 2, y + height / 2) === picture;
}

/** Mark the tiles that are on screen as seen. */
function noteSeen() {
  const fresh = [...document.querySelectorAll(".tile")].filter((tile) => !tile.seen && isOnScreen(tile.querySelector(".picture")));
  for (const tile of fresh) tile.seen = true;
  if (fresh.length) update({ seen: true });
}

/** The images of the tiles in `parent` that have been on screen. */
function seenIn(parent) {
  return new Set([...parent.querySelectorAll(".tile")].filter((tile) => tile.seen).map((tile) => tile.image));
}

/** The selected images that are on screen, or that were so in the list that the reader is working in. */
function selectionInSight() {
  if (byId("large").open) return [...state.selection].filter(largeView.isShowing);
  noteSeen();
  const inSight = new Set(pickedOnMap);
  for (const tile of document.querySelectorAll(".tile")) {
    if (!tile.seen || !tile.offsetParent || !state.selection.has(tile.image)) continue;
    const inWork = tile.parentNode === activeList || byId("tray").contains(tile);
    if (inWork || isOnScreen(tile.querySelector(".picture"))) inSight.add(tile.image);
  }
  if (isOnScreen(byId("views").querySelector(".picture"))) inSight.add(state.current);
  return [...state.selection].filter((i) => inSight.has(i));
}

/** Call `act` with the selected images: at once if all are in sight, and otherwise as the reader decides. */
function withSelection(act) {
  const all = [...state.selection];
  const inSight = selectionInSight();
  if (!all.length) return;
  if (inSight.length === all.length) return act(all);
  const stillLoading = all.length === 1 && (byId("large").open || !thumbnail(all[0]));
  if (stillLoading) return;

  const seen = new Set(inSight);
  const unseen = all.filter((i) => !seen.has(i));
  const choose = (id, text, then) => {
    byId(id).textContent = text;
    byId(id).onclick = () => {
      byId("unseen").close();
      then();
    };
  };
  byId("unseen-title").textContent = `${count(unseen.length)} of the ${counted(all.length, "selected image")} ${unseen.length === 1 ? "is" : "are"} out of sight`;
  choose("unseen-show", "Show them", () => gather("Selection", [...unseen, ...inSight]));
  choose("unseen-some", `Label the ${count(inSight.length)} in sight`, () => act(inSight));
  choose("unseen-all", `Label all ${count(all.length)} unchecked`, () => act(all));
  byId("unseen-some").hidden = !inSight.length;
  byId("unseen").showModal();
  byId("unseen-show").focus();
}

function startSight() {
  let waiting = false;
  function noteSoon() {
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      waiting = false;
      noteSeen();
    });
  }
  for (const type of ["scroll", "resize", "click", "close"]) addEventListener(type, noteSoon, true);
  for (const type of ["focusin", "click"]) {
    addEventListener(type, ({ target }) => (activeList = target.closest?.(".tiles") ?? activeList), true);
  }
  watch(["thumbnails", "tab", "gathered", "panel", "batch"], noteSoon);
  watch(["selection"], () => {
    for (const i of pickedOnMap) if (!state.selection.has(i)) pickedOnMap.delete(i);
    if (state.tab === "map" && !state.gathered && state.selection.has(state.current)) pickedOnMap.add(state.current);
  });
  byId("unseen-close").onclick = () => byId("unseen").close();
}
