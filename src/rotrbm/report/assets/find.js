// Finding images by name or label.

function startFind() {
  const box = byId("find"), names = data.ids.map((id) => id.toLowerCase());
  let matches = [], place = 0, searched = null;

  /** Whole names come first, then names without their suffix, names that start so, and any other match. */
  function search(text) {
    const ranks = [[], [], [], [], []], labels = (data.labelNames ?? []).map((name) => name.toLowerCase().includes(text));
    names.forEach((name, i) => {
      if (!name.includes(text)) return labels[data.label?.[i]] && ranks[4].push(i);
      const path = `/${name}`, start = `/${text}`;
      const rank = name === text ? 0 : path.endsWith(start) ? 1 : path.includes(`${start}.`) ? 2 : path.includes(start) ? 3 : 4;
      ranks[rank].push(i);
    });
    return ranks.flat();
  }

  function step(by) {
    place = (place + by + matches.length) % matches.length;
    byId("found").textContent = matches.length ? `${count(place + 1)} of ${count(matches.length)}` : "No match";
    if (matches.length) moveTo(matches[place]);
    else update({ current: null, selection: new Set(), gathered: null });
  }

  box.oninput = () => {
    const text = box.value.trim().toLowerCase();
    if (!text) return update({ focus: null });
    [matches, place] = [search(text), 0];
    if (!searched && matches.length) remember(matches[0]);
    searched = { name: "Found", members: new Set(matches) };
    update({ focus: searched, panel: state.panel || panelWanted });
    byId("steps").hidden = false;
    step(0);
  };
  box.onkeydown = (event) => event.key === "Enter" && searched && step(event.shiftKey ? -1 : 1);
  byId("find-previous").onclick = () => step(-1);
  byId("find-next").onclick = () => step(1);
  watch(["focus"], ({ focus }) => {
    if (focus === searched) return;
    [searched, box.value, byId("steps").hidden] = [null, "", true];
  });
}
