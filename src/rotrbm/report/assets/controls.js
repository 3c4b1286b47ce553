// The start of a page with a map, and its keys.

Object.assign(shortcuts, {
  "/": () => {
    revealMap();
    byId("find").select();
  },
  "?": () => byId("help").showModal(),
  b: () => byId("back").click(),
  m: () => {
    revealMap();
    byId("map").focus();
  },
  s: selectMore,
  escape: clearSelection,
});

/** `caption(i)` gives what stands under a thumbnail in the side panel. */
function startPage(caption) {
  startDisplay();
  startSelection();
  startLegend();
  startFind();
  startDetail(caption);
  update({ panel: state.panel });
  startMap();
  byId("help-open").onclick = shortcuts["?"];
  byId("help-close").onclick = () => byId("help").close();
  startKeys();
  startSectionLinks();
  update({ colour: state.colour, selection: state.selection, current: state.current });
}
