// The side panel: one image with its neighbours, or the images that were selected together.

function factsOf(i) {
  return {
    Label: data.label && labelName(data.label[i]),
    Predicted: data.predicted?.[i] >= 0 && data.label[i] < 0 && `${labelName(data.predicted[i])} (${Math.floor(data.confidence[i])}%)`,
    Cluster: String(data.cluster[i]),
    Size: Number.isFinite(data.size?.[i]) && `${Math.round(data.size[i])} px long`,
    Angle: data.angle && `${Math.round(data.angle[i]) % 360}°${data.mirrored?.[i] ? ", mirrored" : ""}`
      + ` (confidence ${data.angle_confidence[i].toFixed(2)})`,
    "Outlier score": data.outlier?.[i].toFixed(2),
  };
}

function startDetail(caption) {
  const neighbours = gallery(byId("neighbours"), { caption }), gathered = gallery(byId("gathered"), { caption, toggles: true });
  const figure = (canvas, name, className = "") => element("figure", { className }, canvas, element("figcaption", {}, name));
  let shown, listed;

  function showFacts() {
    const facts = state.current === null ? [] : Object.entries(factsOf(state.current)).filter(([, text]) => text);
    listFacts(byId("facts"), facts);
  }

  async function showImage(i) {
    const channels = look.colour || look.channels.length < 2 ? [] : look.channels;
    byId("views").replaceChildren(
      ...look.views.map((view) => figure(picture(i, view), view)),
      ...channels.map(({ name }, k) => figure(picture(i, undefined, k), name.replace("Channel", "channel"), "channel")),
    );
    const found = await neighboursOf(i);
    if (shown === i) neighbours.show(found ?? []);
  }

  function show() {
    const { current, gathered: group } = state, leaving = byId("tray").contains(document.activeElement) && !group;
    byId("name").textContent = group ? `${group.name}: ${counted(group.images.length, "image")}` : (data.ids[current] ?? "No image is selected");
    byId("about").hidden = Boolean(group) || current === null;
    byId("tray").hidden = !group;
    byId("back").disabled = !history.state?.depth;
    if (leaving) byId("close").focus();
    if (group !== listed) gathered.show(group?.images ?? []);
    if (group !== listed || (!group && current !== shown)) byId("detail").scrollTop = 0;
    listed = group;
    if (group || current === shown) return;
    shown = current;
    showFacts();
    if (current !== null) showImage(current);
  }

  byId("back").onclick = () => history.back();
  byId("open").onclick = () => {
    update({ panel: (panelWanted = true) });
    byId("close").focus();
  };
  byId("close").onclick = () => {
    update({ panel: (panelWanted = false) });
    byId("open").focus();
  };
  shortcuts.n = () => {
    update({ panel: true });
    (state.gathered ? gathered : neighbours).focus();
  };
  watch(["current", "gathered"], show);
  watch(["labels"], showFacts);
  watch(["panel"], () => ([byId("detail").hidden, byId("open").hidden] = [!state.panel, state.panel]));
}
