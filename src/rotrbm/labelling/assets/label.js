// The labelling page's tabs, its large view, and its start.

const largeView = viewer(byId("large-stage"));

function revealMap() {
  if (state.tab !== "map") update({ tab: "map" });
}

function startTabs() {
  const buttons = document.querySelectorAll("[data-tab]");
  for (const button of buttons) {
    button.onclick = () => {
      // What is out of sight must not be labelled along with the next image.
      if (!state.gathered) clearSelection();
      update({ tab: button.dataset.tab });
    };
  }
  watch(["tab"], () => {
    for (const button of buttons) {
      const { tab } = button.dataset;
      button.ariaPressed = tab === state.tab;
      byId(`${tab}-section`).hidden = tab !== state.tab;
    }
    document.querySelector("main").scrollTop = 0;
    if (state.tab === "cluster" && !byId("clusters").children.length) showClusters();
  });
}

function startLargeView() {
  const dialog = byId("large");

  function open() {
    if (state.current === null) return;
    dialog.showModal();
    byId("large-stage").focus();
    largeView.show(state.current);
    showCaption();
  }

  function showCaption() {
    if (!dialog.open) return;
    byId("large-title").textContent = data.ids[state.current];
    byId("large-caption").replaceChildren(...labelCaption(state.current));
    byId("large-keys").replaceChildren(...data.labelNames.slice(0, NUMBER_KEYS.length).map((name, k) => {
      return element("span", {}, element("kbd", {}, NUMBER_KEYS[k]), name);
    }));
  }

  /** Go to the next or the previous image of the list that the reader was working in. */
  function step(by) {
    const images = [...(activeList?.querySelectorAll(".tile") ?? [])].map((tile) => tile.image);
    const place = images.indexOf(state.current);
    if (place >= 0 && images[place + by] !== undefined) moveTo(images[place + by]);
  }

  shortcuts.v = byId("enlarge").onclick = byId("views").onclick = byId("panel-field").onclick = open;
  addEventListener("dblclick", ({ target }) => target.closest("main .tile") && !target.matches(".tick") && open());
  byId("large-close").onclick = () => dialog.close();
  dialog.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const act = { ArrowLeft: () => step(-1), ArrowRight: () => step(1), c: shortcuts.c, l: shortcuts.l, v: () => dialog.close() }[event.key];
    if (!act) return;
    event.preventDefault();
    act();
  };
  dialog.onclose = () => document.activeElement === byId("class-name") || batches[state.tab]?.focus(state.current);
  watch(["current"], () => {
    byId("enlarge").disabled = state.current === null;
    if (dialog.open) largeView.show(state.current);
  });
  watch(["current", "labels"], showCaption);
  followField([byId("panel-field"), byId("large-field")]);
}

let classesNow = data.label;
watch(["labels"], () => (classesNow = data.label.map((_, i) => classOf(i))));
colourings.predicted = byGroup("label or guess", () => classesNow, () => data.labelNames);

startTabs();
startGuesses();
startSight();
startLargeView();
startClasses();
startBatches();
update({ tab: null });
startPage(labelCaption);
poll().then(() => update({ tab: "suggested" }));
