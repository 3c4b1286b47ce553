// Lists of thumbnails. Each is one stop for Tab, and the arrows move within it.

const GALLERY_PAGE = 120;

/**
 * Fill `parent` with a list, whose `show(images)` says what is in it. With `toggles`, a click selects no image alone.
 * With `open`, nothing is selected, and a click calls that.
 */
function gallery(parent, { caption = () => [], toggles = false, open = null, lead = [] } = {}) {
  const grid = element("div", { className: "tiles", role: "group" });
  const more = element("button", { className: "link further", hidden: true, onclick: () => show(images, shown + GALLERY_PAGE) });
  const tiles = () => [...grid.querySelectorAll(".tile")];
  let images = [], shown = 0, anchor = null;

  function tile(i) {
    const tick = element("span", { className: "tick" }), words = element("span", { className: "caption" });
    const made = element("button", { className: "tile", tabIndex: -1, image: i }, picture(i), open ? "" : tick, words);
    made.relabel = () => {
      made.title = describe(i);
      words.replaceChildren(...caption(i));
    };
    made.relabel();
    return open ? made : markSelected(made);
  }

  function show(list, most = GALLERY_PAGE) {
    const kept = new Map(tiles().map((made) => [made.image, made])), active = document.activeElement;
    [images, shown] = [list, Math.min(most, list.length)];
    refill(grid, [...lead, ...images.slice(0, shown).map((i) => kept.get(i) ?? tile(i))]);
    if (grid.contains(active)) active.focus({ preventScroll: true });
    makeStop(grid.contains(document.activeElement) ? document.activeElement : tiles()[0]);
    more.hidden = shown === images.length;
    more.textContent = `Show more (${count(images.length - shown)} left)`;
  }

  function makeStop(stop) {
    for (const made of tiles()) made.tabIndex = made === stop ? 0 : -1;
  }

  function focus(i = images[0]) {
    if (images.indexOf(i) >= shown && open) show(images, images.indexOf(i) + GALLERY_PAGE);
    tiles().find((made) => made.image === i)?.focus();
    anchor = i;
  }

  grid.addEventListener("focusin", (event) => makeStop(event.target));
  grid.onclick = (event) => {
    const i = event.target.closest(".tile")?.image;
    if (i === undefined) return;
    if (open) return open(i);
    const ends = [images.indexOf(anchor), images.indexOf(i)].sort((a, b) => a - b);
    if (event.shiftKey && ends[0] >= 0) extend(images.slice(ends[0], ends[1] + 1), i);
    else if (toggles || event.shiftKey || event.ctrlKey || event.metaKey || event.target.matches(".tick")) toggle(i);
    else choose(i);
    if (narrow.matches && !parent.closest("aside")) event.target.scrollIntoView({ block: "nearest" });
    anchor = i;
  };
  grid.onkeydown = (event) => {
    const all = tiles(), from = all.indexOf(event.target), i = event.target.image;
    const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, Home: -all.length, End: all.length };
    const command = event.ctrlKey || event.metaKey;
    if (event.key in steps && !event.altKey) {
      const next = all[Math.min(Math.max(from + steps[event.key], 0), all.length - 1)];
      next.focus();
      if (open) return event.preventDefault();
      if (event.shiftKey) extend([i, next.image], state.current);
      // In the side panel, a new image would replace the very list that is being walked.
      else if (!command && !parent.closest("aside")) moveTo(next.image);
    } else if (open) return;
    else if (event.key === " ") toggle(i);
    else if (event.key === "a" && command) extend(images.slice(0, shown), state.current);
    else return;
    anchor = document.activeElement.image;
    event.preventDefault();
  };
  grid.addEventListener("keyup", (event) => event.key === " " && !open && event.preventDefault());
  parent.append(grid, more);
  return { show, focus, images: () => images };
}

function markSelected(tile) {
  tile.ariaPressed = state.selection.has(tile.image);
  return tile;
}

watch(["selection"], () => document.querySelectorAll(".tile").forEach(markSelected));
watch(["labels"], () => document.querySelectorAll(".tile").forEach((tile) => tile.relabel()));
