// Finding images by name, path or label.

const folded = (text) => text.normalize().toLowerCase();

/** The ends of a pasted path, longest first, without the quotes and escapes of a shell or a file manager. */
function endsOfPath(text) {
  let path = text.replace(/^(["'])(.*)\1$/, "$2");
  try {
    if (path.startsWith("file:")) path = folded(decodeURIComponent(path));
  } catch {
    // Its per cent signs are its own.
  }
  const parts = (path.includes("/") ? path.replace(/\\([^\p{L}\p{N}])/gu, "$1") : path).split(/[\\/]/);
  return parts.map((_, k) => parts.slice(k).join("/")).filter(Boolean);
}

function startFind() {
  // A report of a sample knows the other images' names too. They follow those that it shows.
  const unshown = data.clusters.flatMap((cluster, k) => (cluster.unshown ?? []).map((id) => ({ id, cluster: k })));
  const names = [...data.ids, ...unshown.map(({ id }) => id)].map(folded);
  const knowsAll = names.length === data.clusters.reduce((sum, { size }) => sum + size, 0);
  const isShown = (i) => i < data.ids.length;
  const box = byId("find");
  let matches = [], place = 0, searched = null;

  /** Whole names come first, then names without their suffix, names that start so, and any other match. */
  function search(text) {
    const ranks = [[], [], [], [], []], labels = (data.labelNames ?? []).map((name) => folded(name).includes(text));
    names.forEach((name, i) => {
      if (!name.includes(text)) return labels[data.label?.[i]] && ranks[4].push(i);
      const path = `/${name}`, start = `/${text}`;
      const tests = [name === text, path.endsWith(start), path.includes(`${start}.`), path.includes(start), true];
      ranks[tests.indexOf(true)].push(i);
    });
    return ranks.flat();
  }

  /** An id starts within the folder that was read, so a path ends with it, or with its file or its subfolder. */
  function searchPath(text) {
    for (const end of endsOfPath(text)) {
      const isWhole = (name) => end.endsWith("/") || name.length === end.length || "#/".includes(name[end.length]);
      const found = [...names.keys()].filter((i) => names[i].startsWith(end) && isWhole(names[i]));
      if (found.length) return found;
    }
    return [];
  }

  function outcome() {
    if (!matches.length) return knowsAll ? "No match" : "No match in this sample";
    const position = `${count(place + 1)} of ${count(matches.length)}`;
    if (isShown(matches[place])) return position;
    const { id, cluster } = unshown[matches[place] - data.ids.length];
    return `${position}: ${id} is in cluster ${cluster}, but not in this sample`;
  }

  function step(by) {
    place = (place + by + matches.length) % matches.length;
    byId("found").textContent = outcome();
    moveTo(isShown(matches[place]) ? matches[place] : null);
    keepMapInSight();
  }

  box.oninput = () => {
    const text = folded(box.value.trim());
    if (!text) return update({ focus: null });
    matches = search(text);
    if (!matches.length) matches = searchPath(text);
    place = 0;
    if (!searched && isShown(matches[0])) remember(matches[0]);
    searched = { name: "Found", members: new Set(matches.filter(isShown)) };
    update({ focus: searched, panel: state.panel || panelWanted });
    byId("steps").hidden = false;
    step(0);
  };
  // A listener, because an `onkeydown` that returns false would cancel the key.
  box.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && searched) step(event.shiftKey ? -1 : 1);
  });
  // Esc leaves the box, so that what was found can be worked on. With nothing found, or pressed again, it ends the search.
  addEventListener("keydown", ({ key, target }) => {
    if (key !== "Escape" || !searched || target.closest("dialog")) return;
    if (target === box ? !searched.members.size : !isTyping({ target })) update({ focus: null });
  });
  byId("find-previous").onclick = () => step(-1);
  byId("find-next").onclick = () => step(1);
  watch(["focus"], ({ focus }) => {
    if (focus === searched) return;
    searched = null;
    box.value = "";
    byId("steps").hidden = true;
  });
}
