// The spaces of the store, with a tile for each.

import { address, amend, link } from "./address.js";
import { get } from "./api.js";
import { fill, h, keyed, redraw } from "./dom.js";
import { loader } from "./loader.js";
import { counted, emptyState, heading, label, plural, stat, unknown } from "./parts.js";
import { tupleBrowser } from "./tuples.js";

const maxTiles = 200;
const failedSuffix = ".failed";
const nothing = { tuples: 0, claimed: 0, delayed: 0, failed: 0, values: 0, waiters: 0 };

// byName gives each space the count of its failures, which the store keeps in a space of their own.
function byName(listed) {
  const spaces = new Map();
  const add = (name, counts) => spaces.set(name, { ...nothing, ...spaces.get(name), ...counts, name });
  for (const space of listed) {
    const holdsFailures = space.name.endsWith(failedSuffix) && space.name !== failedSuffix;
    if (holdsFailures) add(space.name.slice(0, -failedSuffix.length), { failed: space.tuples });
    if (!holdsFailures || space.claimed || space.waiters || space.delayed || space.values) add(space.name, space);
  }
  return spaces;
}

function tile({ name, chosen, tuples, claimed, failed, waiters, values }) {
  const onlyValues = values > 0 && tuples + claimed + failed + waiters === 0;
  return h("a.card.tile", { href: link({ view: "spaces", item: name, show: onlyValues && "values" }), "aria-current": chosen && "true" },
    h("h2", null, label(name)),
    h("div.stats", null, onlyValues ? stat(values, plural(values, "value"))
      : [stat(tuples, plural(tuples, "tuple")), stat(claimed, "claimed"), stat(failed, "failed", failed > 0 ? "bad" : "plain"), stat(waiters, "waiting")]));
}

function noSpaces() {
  return emptyState("spaces", "No spaces yet", "A space holds tuples until someone takes them, and exists once one is written or awaited.",
    `djinn space write render Job '{"frame":7}'`);
}

export function spacesView(root, signal) {
  // Tiles keep their places: a new space goes last, and one that empties stays.
  const names = new Set();

  const listed = loader({ what: "Spaces", signal, onChange: update, load: (_, signal) => get("spaces", { signal }) });
  const [total, tiles, blank] = [h("span.total"), h("div.tiles"), h("div.blank")];
  const placeholder = h("div.card.grow.is-blank", null, blank);
  const browser = tupleBrowser(signal, listed.refresh);
  const showTiles = keyed(tiles, tile);
  const showBlank = redraw(blank, ([isKnown, failed]) => (isKnown ? noSpaces() : unknown(failed)));
  fill(root, h("section.view", null, heading("Spaces", total), tiles, listed.notice, browser.elements, placeholder), browser.panel);

  function update() {
    const place = address();
    const spaces = byName(listed.answer ?? []);
    const [first] = spaces.values();
    if (!place.item && first) return amend({ item: first.name, show: place.show ?? (first.values > 0 && first.tuples === 0 && "values") });
    for (const name of names) if (names.size >= maxTiles && !spaces.has(name)) names.delete(name);
    for (const name of spaces.keys()) if (names.size < maxTiles) names.add(name);
    if (place.item && listed.current) names.add(place.item);
    const countsOf = (name) => spaces.get(name) ?? { ...nothing, name };
    showTiles([...names].map((name) => ({ ...countsOf(name), key: name, chosen: name === place.item })));
    fill(total, listed.current && counted(spaces.size, "space"), spaces.size > maxTiles && `, ${maxTiles} shown; djinn space list has them all`);
    placeholder.hidden = Boolean(place.item);
    showBlank([listed.current, Boolean(listed.error)]);
    browser.show(place, listed.current ? countsOf(place.item) : {}, Boolean(listed.error));
  }

  listed.ask({});
  return update;
}
