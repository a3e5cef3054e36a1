// All about one service, whether it is here or has gone.

import { link } from "./address.js";
import { get } from "./api.js";
import { methodList } from "./call.js";
import { fill, h, redraw } from "./dom.js";
import { describeEvent } from "./history.js";
import { leaseMeter } from "./leases.js";
import { loader } from "./loader.js";
import { isCutOff, model, onChange } from "./model.js";
import { badge, clock, pairs, tag, valueText } from "./parts.js";
import { reservationSection } from "./reservations.js";

const maxEvents = 10;

function identity({ item, gone, departure }) {
  return [
    h("div.tags", null, gone && badge("bad", "No longer registered"), item.types.map(tag)),
    pairs([["ID", item.id], !gone && ["Lease", leaseMeter(item.id)], departure && ["Left", clock(departure.time)], departure && ["Cause", departure.cause]]),
  ];
}

function contents(item) {
  return [
    item.endpoints.length > 0 && [h("h3", null, "Endpoints"), pairs(item.endpoints.map((e) => [e.protocol, e.addr]))],
    item.attributes.map(({ type, fields }) => [
      h("h3", null, type === "Attr" ? "Attributes" : type),
      pairs(Object.entries(fields).map(([name, value]) => [name, valueText(value)])),
    ]),
  ];
}

function recentEvents({ events, more, id }) {
  return events.length > 0 && [
    h("h3", null, "History"),
    h("ol.events", null, events.map(({ time, kind, tone, cause }) => h("li", null, h("time.mono", null, clock(time)), badge(tone, kind), h("span", null, cause)))),
    more && h("p.note", null, "These are the newest. ", h("a", { href: link({ view: "timeline", q: id }) }, "The Timeline has more")),
  ];
}

// historyLoader reads a service's last events, newest first.
function historyLoader(signal, onChange) {
  return loader({
    what: "Its history", signal, onChange,
    async load(id, signal) {
      const { events, more } = await get("history", { query: { id, limit: maxEvents }, signal });
      let own = events.filter((entry) => entry.item);
      // The servers' own events may have taken all the room.
      if (own.length === 0 && more) own = (await get("gone", { query: { id }, signal })).events;
      return { id, more, events: own.map(describeEvent).reverse() };
    },
  });
}

export function serviceDetail(id, title, signal) {
  const [top, reservation, body, methods, past] = [h("div"), h("div"), h("div"), h("div"), h("div")];
  const [showTitle, showIdentity, showContents, showPast] = [redraw(title, String), redraw(top, identity), redraw(body, contents), redraw(past, recentEvents)];
  const showMissing = redraw(top, (missing) => missing && h("p.note", null, `Nothing with the ID ${id} is registered, and the history has no trace of it. The link may be for another group.`));
  const record = historyLoader(signal, update);
  let last = null;

  function update() {
    const present = model.byID.get(id);
    const newest = record.answer?.events[0];
    last = present ?? newest?.service ?? last;
    if (!last || !model.loaded) {
      const isKnown = model.loaded && record.current;
      showTitle(isKnown ? "No such service" : record.error || isCutOff() ? "Not known just now" : "Loading…");
      return showMissing(isKnown);
    }
    showTitle(last.label);
    showIdentity({ item: last.item, gone: !present, departure: !present && newest?.event === "removed" && { time: newest.time, cause: newest.cause } });
    showContents(last.item);
    if (record.answer) showPast({ ...record.answer, events: record.answer.events.map(({ service, ...event }) => event) });
    if (!reservation.firstChild && !last.own) fill(reservation, reservationSection(id, signal));
    if (!methods.firstChild && present?.item.endpoints.some((e) => e.protocol === "djinn")) fill(methods, methodList(id, signal));
  }

  record.ask(id);
  onChange(signal, update);
  return [top, body, methods, reservation, record.notice, past];
}
