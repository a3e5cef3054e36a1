// What has come, changed and gone, from the servers' record.

import { address, go, linkWith } from "./address.js";
import { get } from "./api.js";
import { chipBar } from "./chips.js";
import { serviceDetail } from "./detail.js";
import { fill, h, redraw } from "./dom.js";
import { problem, sentence } from "./failures.js";
import { fieldHints, filterBox, hasWords, isEmpty, noMatch, parseFilter, versionHints } from "./filter.js";
import { describeEvent } from "./history.js";
import { runCountdowns } from "./leases.js";
import { listCard } from "./list.js";
import { loader } from "./loader.js";
import { services } from "./model.js";
import { sidePanel } from "./panel.js";
import { badge, clock, counted, emptyState, heading, label, number, tags, unknown } from "./parts.js";

const maxEvents = 2000;
// A refresh asks only for the last moments. The whole is read now and then, as a server that returns brings its own past.
const overlap = 10_000;
const readWholeEvery = 60_000;

// The servers can search their whole record for one of these.
const wholeID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;

const periods = [["", "All"], ["1h", "Last hour"], ["12h", "12 hours"], ["24h", "24 hours"], ["7d", "7 days"]];

function searchable(entry) {
  const event = describeEvent(entry);
  const words = [clock(event.time), event.kind, event.event, event.reason, event.name, event.cause, event.service?.text];
  return { ...event, text: words.join("\n").toLowerCase() };
}

// load returns {events, more, partial, notes}, with the newest event first, and some times by this page's clock:
// when it last asked, when it last read the whole, and when it first saw the newest event.
async function load(query, signal, last) {
  const askedAt = performance.now();
  const read = async (since) => {
    const { events, more, partial, notes } = await get("history", { query: { ...query, since, limit: maxEvents }, signal });
    return { events: events.map(searchable).reverse(), more, partial, notes, wholeAt: askedAt };
  };
  const dated = (answer) => ({ ...answer, askedAt, newestAt: last && answer.events[0]?.key === last.events[0]?.key ? last.newestAt : performance.now() });
  if (!last?.events.length || askedAt - last.wholeAt > readWholeEvery) return dated(await read(query.since));
  if (query.until) return last;
  // The servers' clocks need not agree with ours, but run as fast.
  const from = Math.floor(Date.parse(last.events[0].time) + (last.askedAt - last.newestAt) - overlap);
  const recent = await read(new Date(from).toISOString());
  if (recent.partial !== last.partial) return dated(await read(query.since));
  if (recent.more) return dated(recent);
  const events = [...recent.events, ...last.events.filter(({ time }) => Date.parse(time) < from)];
  return dated({ ...last, events: events.slice(0, maxEvents), more: last.more || events.length > maxEvents });
}

function row({ time, kind, tone, name, service, cause }) {
  return [
    h("time.mono", null, clock(time)), h("span", null, badge(tone, kind)),
    label(name, service ? ".name" : ".key"), tags(service?.item.types ?? []), h("span.cell.fields", { title: cause }, cause),
  ];
}

function nothingYet() {
  return emptyState("timeline", "Nothing happened in this time",
    "Services that come, change or go are listed here, with the cause. Start one, then stop it with Ctrl-C.", "djinn register demo --name first");
}

// limits says what the list leaves out, and leads to it.
function limits({ oldest, until, notes }) {
  return (oldest || until || notes.length > 0) && h("p.hint", null,
    notes.map((note) => `${sentence(note)} `),
    until && [`These are from before ${clock(until)}. `, h("a", { href: linkWith({ until: "" }) }, "Show the newest"), " "],
    oldest && [`Only ${number(maxEvents)} events are listed and searched, back to ${clock(oldest)}. `, h("a", { href: linkWith({ until: oldest }) }, "Show older ones")]);
}

export function timelineView(root, signal) {
  let filter = parseFilter();
  let shown = [];
  let shownFor = null;

  const record = loader({ what: "The history", signal, load, onChange: update });
  const versions = versionHints(signal, update);
  const list = listCard({
    label: "Events, newest first", kind: "timeline", signal, draw: row,
    columns: [["Time"], ["Event"], ["Service"], ["Type", "types"], ["Cause or change", "fields"]],
    open: ({ service }) => go({ item: service?.id }),
  });
  const search = filterBox({ label: "Filter events", placeholder: "Filter: words, or type=printer", signal, onLeave: list.enter });
  const [total, gaps, edges] = [h("span.total", { id: "total" }), h("div"), h("div")];
  const chips = chipBar("Period", signal);
  const showLimits = redraw(edges, limits);
  const showGaps = redraw(gaps, (notes) => notes.length > 0 && problem(notes.map(sentence).join(" "), " Events that only it saw are missing. See Status."));
  const panel = sidePanel({ label: "Service details", signal, list, close: () => go({ item: "" }) });
  fill(root, h("section.view", null, heading("Timeline", total, search.box), chips.element, search.hints, record.notice, gaps, list.element, edges), panel.element);

  function update() {
    const { q, since = "", until } = address();
    const { events = [], more, partial, notes = [] } = record.current ? record.answer : {};
    if (record.current) {
      // A server's own events come whatever is asked.
      const isSelective = filter.types.length + filter.where.length > 0;
      shown = events.filter(({ service, text }) => (service || !isSelective) && hasWords(filter, text, service?.id));
      shownFor = [q, since, until];
    }
    const empty = () => (!record.current ? unknown(record.error) : isEmpty(filter) ? nothingYet() : noMatch("event", filter));
    list.show(shown, { question: shownFor, reason: [record.current, !record.error], empty, stale: Boolean(record.error) });
    fill(total, record.current && counted(shown.length, "event"));
    chips.show(periods.map(([key, text]) => ({ key, text, chosen: key === since, href: linkWith({ since: key, until: "" }) })));
    search.showHints([...filter.hints, ...fieldHints(filter, services().concat(events.flatMap(({ service }) => service ?? []))), ...versions.texts()]);
    showGaps(partial ? notes : []);
    showLimits({ oldest: more && events.at(-1).time, until: Date.parse(until) ? until : null, notes: partial ? [] : notes, place: location.hash });
  }

  runCountdowns(signal);

  return ({ item, since, until }) => {
    filter = search.read();
    versions.ask(filter);
    record.ask({ id: filter.words.find((word) => wholeID.test(word)), type: filter.types, where: filter.where, since, until });
    update();
    panel.show(item, (title, signal) => serviceDetail(item, title, signal));
  };
}
