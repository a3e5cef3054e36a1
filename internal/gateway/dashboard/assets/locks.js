// Locks and reservations: each holder, and below it those who wait.

import { address, go } from "./address.js";
import { serviceDetail } from "./detail.js";
import { fill, h } from "./dom.js";
import { filterBox, hasWords, noMatch, parseFilter, wordsOnly } from "./filter.js";
import { runCountdowns } from "./leases.js";
import { listCard } from "./list.js";
import { loader } from "./loader.js";
import { sidePanel } from "./panel.js";
import { badge, clock, emptyState, heading, label, number, unknown } from "./parts.js";
import { devicePrefix, isWaiting, listLocks, lockSection, remark, who } from "./reservations.js";

const tones = { held: "good", booked: "info", revoked: "bad", waiting: "warn" };

function describe(entries) {
  const seen = new Map();
  return entries.map((entry) => {
    const name = entry.device_name || entry.lock || "any free match";
    const identity = JSON.stringify([entry.lock, entry.token, entry.name, entry.host, entry.since, entry.wants]);
    seen.set(identity, (seen.get(identity) ?? 0) + 1);
    const cells = [name, entry.state, who(entry), entry.since ? clock(entry.since) : "", remark(entry)];
    return { key: identity + seen.get(identity), entry, cells, text: cells.join("\n").toLowerCase() };
  });
}

function row({ entry, cells: [name, state, holder, since, detail] }) {
  return [label(name, entry.lock ? ".name" : ".key"), h("span", null, badge(tones[state] ?? "quiet", state)), label(holder), h("time.mono", null, since), label(detail, ".fields")];
}

function noLocks() {
  return emptyState("locks", "Nothing is locked or reserved", "Holders are listed here, with those who wait for them. Try these in two terminals each:",
    "djinn reserve scope --as me --wait 1h -- sleep 60", "djinn lock nightly --as me -- sleep 60");
}

export function locksView(root, signal) {
  let filter = parseFilter();
  const locks = loader({ what: "Locks", signal, load: listLocks, onChange: update });
  const list = listCard({
    label: "Holders and waiters", kind: "locks", signal, draw: row,
    columns: [["Lock or device"], ["State"], ["Who"], ["Since"], ["Detail", "fields"]],
    open: ({ entry }) => go({ item: entry.lock ?? "" }),
  });
  const search = filterBox({ label: "Filter locks", placeholder: "Filter by word", signal, onLeave: list.enter });
  const total = h("span.total", { id: "total" });
  const panel = sidePanel({ label: "Lock details", signal, list, close: () => go({ item: "" }) });
  fill(root, h("section.view", null, heading("Locks", total, search.box), search.hints, locks.notice, list.element), panel.element);

  function update() {
    const all = describe(locks.answer ?? []);
    const shown = all.filter(({ text }) => hasWords(filter, text));
    const waiting = shown.filter(({ entry }) => isWaiting(entry)).length;
    const empty = () => (!locks.current ? unknown(locks.error) : all.length > 0 ? noMatch("lock", { words: filter.words, types: [], where: [] }) : noLocks());
    list.show(shown, { question: address().q, reason: [locks.current, !locks.error, all.length > 0], empty, stale: Boolean(locks.error) });
    fill(total, locks.current && `${number(shown.length - waiting)} held, ${number(waiting)} waiting`);
  }

  locks.ask({});
  runCountdowns(signal);

  return ({ item }) => {
    filter = search.read();
    search.showHints(wordsOnly(filter, "a lock"));
    update();
    panel.show(item, (title, signal) => {
      if (item.startsWith(devicePrefix)) return serviceDetail(item.slice(devicePrefix.length), title, signal);
      fill(title, item);
      return lockSection(item, signal);
    });
  };
}
