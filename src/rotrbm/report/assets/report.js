// The offline report, which holds all that it shows.

function neighboursOf(i) {
  return data.neighbours[i];
}

/** The images that are most often near neighbours of `images`, other than those and the `refused`. */
function alikeTo(images, refused) {
  const known = new Set([...images, ...refused]), votes = new Map();
  for (const i of images) {
    data.neighbours[i].forEach((other, rank) => known.has(other) || votes.set(other, (votes.get(other) ?? 0) + 1 / (rank + 3)));
  }
  return [...votes.keys()].sort((a, b) => votes.get(b) - votes.get(a)).slice(0, 24);
}

function revealMap() {
  byId("map-section").scrollIntoView();
}

/** The most typical image of the cluster whose members' neighbours stay inside it most. */
function clearestExample() {
  const inside = data.clusters.map(() => ({ stay: 0, all: 1 }));
  data.neighbours.forEach((others, i) => {
    inside[data.cluster[i]].stay += others.filter((other) => data.cluster[other] === data.cluster[i]).length;
    inside[data.cluster[i]].all += others.length;
  });
  const shares = inside.map(({ stay, all }) => stay / all);
  return Math.max(0, data.cluster.indexOf(shares.indexOf(Math.max(...shares))));
}

function showOutliers() {
  const card = byId("outliers"), images = data.outliers;
  gallery(card, { caption: (i) => [data.outlier[i].toFixed(2)] }).show(images);
  card.querySelector(".select").onclick = () => gather("Outliers", images);
  card.querySelector(".locate").onclick = () => showOnMap("Outliers", images);
  card.querySelector(".save").onclick = () => downloadIds("outliers", images.map((i) => data.ids[i]));
}

state.keepsSelection = true;
state.current = clearestExample();
watch(["current"], ({ current }) => {
  const known = data.measurements.filter(({ values }) => Number.isFinite(values[current]));
  listFacts(byId("measurements"), known.map(({ title, unit, values }) => [title, amount(values[current], unit, 4)]));
});
if (data.fields) startField();
showClusters();
showOutliers();
startPage();
