// The spaces of the store, and a look at the tuples in one. Looking takes nothing.

import { get, path, poll } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { virtualList } from "./list.js";
import { clip, counted, emptyState, fieldList, heading, number, problem, searchBox, splitQuery, stat, tag } from "./parts.js";

const maxTuples = 200;
const maxTiles = 200;

function tile(space, chosen) {
  return h("a.card.tile", { href: path`#/spaces/${space.name}`, "data-space": space.name, "aria-current": space.name === chosen && "true" },
    h("h2.cell", { title: space.name }, space.name),
    h("div.stats", null, stat("tuples", number(space.tuples)), stat("claimed", number(space.claimed)), stat("waiting", number(space.waiters))));
}

const row = ({ tuple }) => [h("span.cell.types", null, tag(tuple.type)), h("span.cell.fields.mono", null, fieldList(Object.entries(tuple.fields)))];

export function spacesView(root, signal) {
  let wanted = "";
  let spaces = [];
  let latest = 0;

  const whole = h("pre.result", { hidden: true, tabindex: "0", "aria-label": "The chosen tuple" });
  const list = virtualList({
    label: "Tuples, oldest first", kind: "tuples", signal, draw: row,
    key: (entry) => entry.key,
    open: ({ tuple }) => (fill(whole, clip(JSON.stringify(tuple, null, 2), 100_000)).hidden = false),
  });
  const { input, box } = searchBox({ "aria-label": "Filter tuples", placeholder: "A type, and conditions: Job frame<10", oninput: browse });
  const [total, title, matching, message, tiles] = [h("span.total"), h("h2.cell"), h("span.total", { id: "total" }), h("div"), h("div.tiles")];
  const browser = h("div.card.grow", { hidden: true },
    h("div.card-head", null, title, matching, box), list.element, h("div.blank", null, h("p.loading", null, "No tuple matches.")));
  const blank = h("div.card.grow.is-blank", { hidden: true }, h("div.blank", null, emptyState("spaces", "No spaces yet",
    "A space holds tuples until someone takes them, and exists once one is written or awaited.",
    `djinn space write render Job '{"frame":7}'`)));
  fill(root, h("section.view", null, heading("Spaces", total), message, tiles, browser, blank, whole));

  const chosen = () => wanted || spaces[0]?.name;
  const showTiles = redraw(tiles, (state) => state.spaces.map((space) => tile(space, state.chosen)));
  const showProblem = redraw(message, (text) => text && problem({ message: text }));
  let shown = "";

  async function browse() {
    const mine = ++latest;
    const name = chosen();
    const focused = document.activeElement.dataset.space;
    showTiles({ spaces: spaces.slice(0, maxTiles), chosen: name });
    if (focused) [...tiles.children].find((link) => link.dataset.space === focused)?.focus();
    browser.hidden = !name;
    if (!name) return showProblem("");
    const { words, conditions } = splitQuery(input.value);
    const query = { type: words, where: conditions, limit: maxTuples };
    const { tuples = [], error } = await get(path`spaces/${name}/tuples`, { query, signal }).then((tuples) => ({ tuples }), (error) => ({ error }));
    if (mine !== latest) return;
    showProblem(error?.message ?? "");
    fill(title, name);
    fill(matching, tuples.length < maxTuples ? counted(tuples.length, "tuple") : `the oldest ${maxTuples}`);
    browser.classList.toggle("is-blank", tuples.length === 0);
    if (shown === JSON.stringify(tuples)) return;
    shown = JSON.stringify(tuples);
    list.show(tuples.map((tuple, key) => ({ key, tuple })));
  }

  poll(signal, 1000, async () => {
    try {
      spaces = await get("spaces", { signal });
    } catch (error) {
      return showProblem(error.message);
    }
    fill(total, counted(spaces.length, "space"), spaces.length > maxTiles && `, ${maxTiles} shown`);
    blank.hidden = Boolean(chosen());
    await browse();
  });

  return (name) => {
    wanted = name;
    whole.hidden = true;
    browse();
  };
}
