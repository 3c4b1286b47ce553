// Choosing images, and going back to the previous one.

let panelWanted = true; // until the reader closes it

/** Keep the way back from image `i` in the browser's history. */
function remember(i) {
  if (state.current === null || i === state.current) return;
  const depth = history.state?.depth ?? 0;
  history.replaceState({ image: state.current, depth }, "");
  history.pushState({ image: i, depth: depth + 1 }, "");
}

/** Put `images` in place of the selection. One of several images took work, so it can be restored. */
function reselect(images, changes) {
  const selection = new Set(images), old = [...state.selection];
  const dropped = old.length > 1 && !old.every((i) => selection.has(i)) ? old : state.dropped;
  update({ selection, dropped, gathered: null, ...changes });
}

/** Show image `i`, or none, as moving by keyboard does. */
function moveTo(i) {
  if (state.keepsSelection && state.selection.size > 1) update({ current: i, gathered: null });
  else reselect(i === null ? [] : [i], { current: i });
}

/** Show image `i`, as a click does. */
function choose(i) {
  remember(i);
  if (panelWanted && !state.panel) update({ panel: true });
  moveTo(i);
}

function toggle(i) {
  const selection = new Set(state.selection);
  if (!selection.delete(i)) selection.add(i);
  update({ current: i, selection });
}

function extend(images, current) {
  update({ current, selection: new Set([...state.selection, ...images]) });
}

/** Select `images`, and list them in the side panel, where they can be checked. */
function gather(name, images, more = {}) {
  if (images.length) reselect(images, { gathered: { name, images }, panel: true, ...more });
}

function clearSelection() {
  reselect([]);
}

async function selectMore() {
  const { selection } = state, listed = state.gathered?.images ?? [];
  const chosen = selection.size ? [...selection] : state.current === null ? [] : [state.current];
  if (!chosen.length) return;
  const refused = listed.filter((i) => !selection.has(i));
  const more = await alikeTo(chosen, refused);
  if (!more || state.selection !== selection) return;
  const all = [...more, ...chosen];
  gather("More like this", [...all, ...refused], { selection: new Set(all) });
}

function startSelection() {
  history.scrollRestoration = "manual";
  history.replaceState(null, "");
  addEventListener("popstate", ({ state: entry }) => entry && moveTo(entry.image));
  byId("selected").onclick = () => gather("Selection", [...state.selection]);
  byId("like").onclick = selectMore;
  byId("download").onclick = () => downloadIds("selection", [...state.selection].map((i) => data.ids[i]));
  byId("clear").onclick = clearSelection;
  byId("restore").onclick = () => {
    const { dropped } = state;
    state.dropped = null;
    gather("Selection", dropped);
    byId("selected").focus();
  };
  watch(["selection", "current"], () => {
    byId("restore").hidden = !state.dropped;
    byId("restore").textContent = `Restore ${count(state.dropped?.length ?? 0)}`;
    const { size } = state.selection;
    byId("selected").textContent = `${count(size)} selected`;
    for (const id of ["selected", "download", "clear"]) byId(id).disabled = !size;
    byId("like").disabled = !size && state.current === null;
  });
}
