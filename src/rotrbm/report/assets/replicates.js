// The replicates of a comparison: what is said of one, which stand beside it, and the ways to choose one.

const NEGATIVE = 1, POSITIVE = 2;
const hitRanks = new Map(data.hits.map((i, k) => [i, k + 1]));
const measureOf = (key) => data.measures.find((measure) => measure.key === key);
const treatmentOf = (i) => data.treatments[data.treatment[i]];
const thing = data.things.slice(0, -1);
const capital = (text) => text[0].toUpperCase() + text.slice(1);
Object.assign(state, { measure: data.measures[0], current: data.first });
/** Where the focus goes back to from the side panel. */
let returnTo = null;

function valueText({ key, unit }, value) {
  if (!Number.isFinite(value)) return "–";
  if (key === "score") return scoreText(value);
  if (key === "z") return value.toFixed(1).replace("-", "−");
  if (unit === "%") return `${(100 * value).toFixed(1)}%`;
  return Math.abs(value) >= 100 ? count(Math.round(value)) : value.toPrecision(3).replace("-", "−");
}

function factsOf(i, measure = state.measure) {
  const value = `${measure.name} ${valueText(measure, measure.values[i])} ${measure.unit.replace("%", "")}`.trim();
  return [treatmentOf(i), counted(data.counts[i], thing), value];
}

const summaryOf = (i) => [data.ids[i], ...factsOf(i)].join(" · ");

function medianOf(values) {
  const known = values.filter(Number.isFinite).sort((a, b) => a - b);
  return (known[(known.length - 1) >> 1] + known[known.length >> 1]) / 2;
}

/** The sets of replicates that `i` is shown beside: the others of its treatment, and its plate's controls. */
function companyOf(i) {
  const isNear = (k) => data.plate[k] === data.plate[i];
  const others = everyone.filter((k) => k !== i && data.stratum[k] === data.stratum[i]);
  const near = (members) => (members.some(isNear) ? members.filter(isNear) : members);
  const peers = others.filter((k) => data.treatment[k] === data.treatment[i]);
  const company = [{ name: "Its replicates", short: "Replicates", members: data.role[i] ? near(peers) : peers }];
  for (const [role, short] of [[NEGATIVE, "Negative"], [POSITIVE, "Positive"]]) {
    const members = near(others.filter((k) => data.role[k] === role && role !== data.role[i]));
    const hasTwo = data.role.includes(POSITIVE), name = hasTwo ? `${short} control` : "Control";
    company.push({ name, short: hasTwo ? short : name, members });
  }
  // Without a control, the other groups are what a replicate was set against.
  if (!data.role.includes(NEGATIVE) || (data.role[i] && !data.role.includes(POSITIVE))) {
    company.push({ name: "The other groups", short: "Others", members: near(others.filter((k) => data.treatment[k] !== data.treatment[i])) });
  }
  return company.filter(({ members }) => members.length);
}

/** Show replicate `i` in the side panel. With `enter`, the focus follows it there. */
function openWell(i, enter = false) {
  update({ current: i, panel: true });
  if (!enter) return;
  if (!byId("well").contains(document.activeElement)) returnTo = document.activeElement;
  byId("well").focus();
}

/** A click that a key made goes on into the panel, which is many stops of Tab away. */
const openBy = (event, i) => openWell(i, event.detail === 0);

/** Make the `selector`s in `parent` one stop for Tab. The arrows move among them as they lie on the screen. */
function rove(parent, selector, onMove = () => {}) {
  const items = () => [...parent.querySelectorAll(selector)];
  const stopAt = (stop) => items().forEach((item) => (item.tabIndex = item === stop ? 0 : -1));
  const centre = (item, box = item.getBoundingClientRect()) => [box.x + box.width / 2, box.y + box.height / 2];
  function vertical(all, from, sign) {
    const [x, y] = centre(from);
    const ahead = all.map((item) => ({ item, at: centre(item) })).filter(({ at }) => sign * (at[1] - y) > 2);
    const cost = ({ at }) => 100 * Math.abs(at[0] - x) + Math.abs(at[1] - y);
    return ahead.sort((a, b) => cost(a) - cost(b))[0]?.item;
  }
  parent.addEventListener("focusin", ({ target }) => target.matches(selector) && stopAt(target));
  parent.addEventListener("keydown", (event) => {
    const all = items(), at = all.indexOf(event.target);
    const moves = {
      ArrowLeft: () => all[at - 1], ArrowRight: () => all[at + 1], Home: () => all[0], End: () => all.at(-1),
      ArrowUp: () => vertical(all, event.target, -1), ArrowDown: () => vertical(all, event.target, 1),
    };
    if (at < 0 || !(event.key in moves) || event.altKey) return;
    event.preventDefault();
    const next = moves[event.key]();
    next?.focus();
    if (next) onMove(next);
  });
  stopAt(items()[0]);
  return stopAt;
}

/** A note by the pointer, of `textAt(event)` if that gives any. */
function tipOver(parent, textAt) {
  const tip = byId("tip");
  parent.onpointerleave = () => (tip.hidden = true);
  parent.onpointermove = (event) => {
    const text = event.pointerType !== "touch" && textAt(event);
    Object.assign(tip, { hidden: !text, textContent: text || "" });
    const host = parent.closest("dialog") ?? document.body; // a dialog lies above all else
    if (tip.parentElement !== host) host.append(tip);
    tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 4))}px`;
    tip.style.top = `${Math.min(event.clientY + 18, innerHeight - tip.offsetHeight)}px`;
  };
}
