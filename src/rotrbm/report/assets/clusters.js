// A card for each cluster.

const TYPICAL_MEMBERS = 8;

/** Each label is clipped by itself, so that a long one hides no share. */
function clusterCaption({ labelled, labels }) {
  if (!labelled) return data.label ? ["None labelled"] : [];
  const shares = labels.map(([code, n]) => {
    const text = `${Math.round((100 * n) / labelled)}% ${labelName(code)}`;
    return element("span", { className: "clipped", title: text }, text);
  });
  return [`Of ${count(labelled)} labelled: `, ...shares.flatMap((share) => [" · ", share]).slice(1)];
}

function clusterCard(cluster, k) {
  const members = everyone.filter((i) => data.cluster[i] === k), name = `Cluster ${k}`;
  const average = Object.assign(picture(k, "average"), { title: "The members' average" });
  const link = (kind, text, onclick) => element("button", { className: `link ${kind}`, onclick }, text);
  const ids = () => [...members.map((i) => data.ids[i]), ...(cluster.unshown ?? [])];
  const held = members.length + (cluster.unshown?.length ?? 0);
  const caption = element("p", { className: "share muted" });
  const opener = link("more", "", () => {
    show(!card.classList.contains("open"));
    card.scrollIntoView({ block: "nearest" });
  });
  const card = element(
    "article",
    { className: "card cluster" },
    element("div", { className: "top" }, element("h3", {}, dot(colourOf(k)), name), element("span", { className: "muted" }, counted(cluster.size, "image"))),
    caption,
    element("p", { className: "traits" }, cluster.traits ?? ""),
  );
  const list = gallery(card, { lead: [average] });
  average.classList.add("average");
  card.append(element(
    "div",
    { className: "links" },
    link("select", members.length < cluster.size ? `Select ${count(members.length)}` : "Select", () => gather(name, members)),
    link("locate", "On map", () => showOnMap(name, members)),
    link("save", held < cluster.size ? `Download ${count(held)} ids` : "Download ids", () => downloadIds(`cluster-${k}`, ids())),
    opener,
  ));

  function show(open) {
    card.classList.toggle("open", open);
    opener.textContent = open ? "Fewer" : "Show more";
    list.show(open ? members : members.slice(0, TYPICAL_MEMBERS));
  }

  const relabel = () => caption.replaceChildren(...clusterCaption(cluster));
  opener.hidden = members.length <= TYPICAL_MEMBERS;
  watch(["labels"], relabel);
  relabel();
  show(false);
  return card;
}

function showClusters() {
  addSheet("average", { numbers: [...data.clusters.keys()], ...data.averages });
  byId("clusters").append(...data.clusters.map(clusterCard));
}
