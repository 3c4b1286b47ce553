// The start of a comparison's page, its search box, and its examples of cells.

/** Enter goes to the next replicate whose name or treatment is the text, or else holds it. */
function startFind() {
  const box = byId("find");
  const plain = (text) => text.trim().toLowerCase().replace(/\b([a-z]{1,2})0(\d)\b/g, "$1$2"); // H6 is H06
  box.oninput = () => box.setCustomValidity("");
  box.onkeydown = (event) => {
    const text = plain(box.value);
    if (event.key !== "Enter" || !text) return;
    const matching = (fits) => everyone.filter((i) => [data.ids[i], treatmentOf(i)].some((name) => fits(plain(name))));
    const exact = matching((name) => name === text), found = exact.length ? exact : matching((name) => name.includes(text));
    box.setCustomValidity(found.length ? "" : `No ${data.noun} or treatment has this name.`);
    if (box.reportValidity()) openWell(found.find((i) => i > state.current) ?? found[0], found.length === 1);
    event.preventDefault();
  };
  shortcuts["/"] = () => box.select();
}

/** A list of examples gets its pictures when it comes into sight. */
function startExamples() {
  async function fill(list) {
    list.ariaBusy = true;
    const buttons = [...list.children];
    const find = async ({ title, dataset }) => (await picturesOf(Number(dataset.replicate))).cells.find(({ id }) => id === title);
    const found = await Promise.all(buttons.map(find)), cells = found.filter(Boolean);
    buttons.forEach((button, k) => {
      if (!found[k]) return button.remove();
      button.append(cellView(found[k]));
      button.onclick = () => enlargeCell(cells, cells.indexOf(found[k]));
    });
    list.ariaBusy = false;
  }
  const observer = new IntersectionObserver((entries) => {
    for (const { target } of entries.filter(({ isIntersecting }) => isIntersecting)) {
      observer.unobserve(target);
      fill(target);
    }
  }, { root: document.querySelector("main"), rootMargin: "300px" });
  for (const list of document.querySelectorAll("main :is(.cells, .members)")) {
    rove(list, ".cell");
    observer.observe(list);
  }
}

function startLists() {
  for (const list of document.querySelectorAll(".list:has([data-opens])")) {
    rove(list, "[data-opens]", ({ dataset }) => update({ current: Number(dataset.opens) }));
    list.onclick = (event) => {
      const button = event.target.closest("tr")?.querySelector("[data-opens]");
      if (button) openBy(event, Number(button.dataset.opens));
    };
  }
  watch(["current"], () => {
    for (const button of document.querySelectorAll("#hits [data-opens]")) button.ariaCurrent = Number(button.dataset.opens) === state.current;
  });
}

// In a dark field, a few bright cells would leave the others unseen.
byId("contrast").value = state.contrast = look.dark ? 0.5 : 0;
startDisplay();
startKeys();
startFind();
startWell();
startEnlarging();
startLists();
startExamples();
document.querySelectorAll(".key").forEach(channelKey);
if (data.shape) startHeatMap();
for (const [name, panels] of Object.entries(data.plots)) {
  for (const panel of panels ?? []) startPanel(byId(name).querySelector(".live"), panel);
}
update({ current: state.current, measure: state.measure, outlines: state.outlines });
