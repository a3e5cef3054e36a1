// What has come, changed and gone since the page was opened.

import { fill, h } from "./dom.js";
import { virtualList } from "./list.js";
import { model, onChange } from "./model.js";
import { badge, clip, clock, counted, emptyState, heading, searchBox, tag, valueText } from "./parts.js";

const reasons = {
  expired: "Its lease ran out",
  cancelled: "Its holder withdrew it",
  lost: "It was gone when contact came back",
};

function difference(previous, service) {
  const summary = ({ item, fields }) => new Map([
    ["(name)", item.name], ["(types)", item.types.join(" ")], ["(endpoints)", item.endpoints.map((e) => e.addr).join(" ")],
    ...fields.map(([name, value]) => [name, valueText(value)]),
  ]);
  const [before, after] = [summary(previous), summary(service)];
  const side = (text) => clip(text ?? "none", 80);
  return [...new Set([...before.keys(), ...after.keys()])]
    .filter((name) => before.get(name) !== after.get(name)).slice(0, 8)
    .map((name) => h("span.field.mono", null, h("span.key", null, name, " "), side(before.get(name)), " → ", side(after.get(name))));
}

function row({ time, kind, reason, service, previous }) {
  const tone = kind === "added" ? "good" : kind === "changed" ? "info" : reason === "cancelled" ? "quiet" : "bad";
  return [
    h("time.mono", null, clock(time)),
    h("span", null, badge(tone, reason === "expired" ? reason : kind)),
    h("span.cell.name", { title: service.label }, service.label),
    h("span.cell.types", null, service.item.types.slice(0, 4).map(tag)),
    h("span.cell.fields", null, previous ? difference(previous, service) : reasons[reason]),
  ];
}

export function timelineView(root, signal) {
  const list = virtualList({
    label: "Events, newest first", kind: "timeline", signal, draw: row,
    key: (entry) => entry.key,
    open: (entry) => (location.hash = `#/services/${entry.service.id}`),
  });
  const { input, box } = searchBox({ "aria-label": "Filter events", placeholder: "Filter by word", oninput: update });
  const total = h("span.total");
  const columns = h("div.columns.timeline", { "aria-hidden": "true" },
    h("span", null, "Time"), h("span", null, "Event"), h("span", null, "Service"), h("span.types", null, "Type"), h("span.fields", null, "Detail"));
  const blank = h("div.blank", null, emptyState("timeline", "Nothing has happened yet",
    "Services that come, change or go while this page is open are listed here. Start one, then stop it with Ctrl-C.",
    "djinn register demo --name first"));
  const card = h("div.card.grow", null, columns, list.element, blank);
  fill(root, h("section.view", null, heading("Timeline", total, box), card));

  function update() {
    const words = input.value.toLowerCase().split(/\s+/);
    const shown = model.history.filter(({ kind, reason, service }) =>
      words.every((word) => kind.includes(word) || reason?.includes(word) || service.text.includes(word)));
    card.classList.toggle("is-blank", model.history.length === 0);
    list.show(shown.reverse());
    fill(total, counted(shown.length, "event"));
  }
  onChange(signal, update);
}
