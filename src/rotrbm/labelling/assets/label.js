// The labelling page's tabs, and its start.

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
    if (state.tab === "cluster" && !byId("clusters").children.length) showClusters();
  });
}

let classesNow = data.label;
watch(["labels"], () => (classesNow = data.label.map((_, i) => classOf(i))));
colourings.predicted = byGroup("label or guess", () => classesNow, () => data.labelNames);

byId("trouble").lastChild.onclick = () => complain("");
startTabs();
startClasses();
startBatches();
update({ tab: null });
startPage(labelCaption);
poll().then(() => update({ tab: "suggested" }));
