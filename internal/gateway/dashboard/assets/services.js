// The live list of services, with its filter.

import { address, go, linkWith } from "./address.js";
import { get } from "./api.js";
import { chipBar } from "./chips.js";
import { serviceDetail } from "./detail.js";
import { fill, h } from "./dom.js";
import { fieldHints, filterBox, hasTypes, hasWords, isEmpty, noMatch, parseFilter, versionHints } from "./filter.js";
import { leaseMeter, runCountdowns } from "./leases.js";
import { listCard } from "./list.js";
import { loader } from "./loader.js";
import { isCutOff, model, onChange, services } from "./model.js";
import { sidePanel } from "./panel.js";
import { byText, counted, emptyState, fieldList, heading, label, number, tags, unknown } from "./parts.js";
import { holderBadge, watchReservations } from "./reservations.js";

function row(service, holder) {
  const { item } = service;
  const endpoint = item.endpoints.find((e) => e.protocol !== "djinn") ?? item.endpoints[0];
  return [
    label(service.label, ".name"),
    tags(item.types),
    h("span.cell.address.mono", { title: endpoint?.addr }, endpoint?.addr),
    h("span.cell.fields.mono", null, holder && holderBadge(holder), fieldList(service.fields)),
    leaseMeter(service.id),
  ];
}

// typeChips has a chip for each type. They go by name, so that they stay in place as the counts change.
function typeChips(all, { type, only }, holders) {
  const users = all.filter((service) => !service.own);
  const counts = new Map(type ? [[type, 0]] : []);
  for (const name of users.flatMap((service) => service.item.types)) counts.set(name, (counts.get(name) ?? 0) + 1);
  const reserved = users.filter((service) => holders.has(service.id)).length;
  const subset = (key, text, count) => ({ key: `only:${key}`, text, count, chosen: only === key, href: linkWith({ type: "", only: key }) });
  return [
    { key: "", text: "All", count: users.length, chosen: !type && !only, href: linkWith({ type: "", only: "" }) },
    ...[...counts].sort((a, b) => byText(a[0], b[0])).map(([name, count]) =>
      ({ key: name, text: name, count, chosen: name === type, href: linkWith({ type: name, only: "" }) })),
    ...(reserved > 0 || only === "reserved" || only === "free" ? [subset("free", "Free", users.length - reserved), subset("reserved", "Reserved", reserved)] : []),
    subset("own", "Djinn's own", all.length - users.length),
  ];
}

function noServices() {
  return emptyState("services", "No services yet",
    "Register one from any machine on this network, and it appears here at once. Or bring in the Bonjour devices that you already have.",
    "djinn register printer Location.room=201 --name hp-3 --port 631", "djinn serve --import all");
}

// passingLoader asks the server which services meet some conditions, again whenever the services have changed.
function passingLoader(signal, onChange) {
  return loader({
    what: "The matches of this filter", signal, onChange, rest: () => 500,
    async load(where, signal, last) {
      const { revision } = model;
      if (last?.revision === revision) return last;
      return { revision, ids: new Set((await get("services", { query: { where }, signal })).map((item) => item.id)) };
    },
  });
}

export function servicesView(root, signal) {
  let filter = parseFilter();
  let shown = [];
  let shownFor = null;

  const passing = passingLoader(signal, update);
  const versions = versionHints(signal, update);
  const reservations = watchReservations(signal, () => {
    list.repaint();
    update();
  });
  const list = listCard({
    label: "Services", kind: "services", signal,
    columns: [["Name"], ["Type", "types"], ["Address", "address"], ["Attributes", "fields"], ["Lease"]],
    draw: (service) => row(service, reservations.holders().get(service.id)),
    open: (service) => go({ item: service.id }),
  });
  const search = filterBox({ label: "Filter services", placeholder: "Filter: words, or ppm >= 20", signal, onLeave: list.enter });
  const total = h("span.total", { id: "total" });
  const chips = chipBar("Service types", signal);
  const panel = sidePanel({ label: "Service details", signal, list, close: () => go({ item: "" }) });
  fill(root, h("section.view", null, heading("Services", total, search.box), chips.element, search.hints, passing.notice, list.element, reservations.locks.notice), panel.element);

  function update() {
    const { type, only, q } = address();
    const [all, holders] = [services(), reservations.holders()];
    const wantsOwn = only === "own" || filter.types.some((name) => name.startsWith("djinn."));
    const byReservation = only === "free" || only === "reserved";
    if (byReservation) reservations.askAnyway();
    const ofKind = all.filter((s) => s.own === wantsOwn && (!type || s.item.types.includes(type)) && (!byReservation || holders.has(s.id) === (only === "reserved")));
    const isKnown = model.loaded && (filter.where.length === 0 || passing.current) && (!byReservation || reservations.locks.current);
    if (isKnown) {
      const text = (s) => (holders.has(s.id) ? `${s.text}\n${holderBadge(holders.get(s.id)).textContent.toLowerCase()}` : s.text);
      shown = ofKind.filter((s) => (filter.where.length === 0 || passing.answer.ids.has(s.id)) && hasTypes(filter.types, s.item.types) && hasWords(filter, text(s), s.id));
      shownFor = [type, only, q];
    }
    const failed = passing.error ?? reservations.locks.error ?? isCutOff();
    const reason = !isKnown ? (failed ? "failed" : "loading") : type || only || !isEmpty(filter) ? "filtered" : "none";
    const empty = () => (!isKnown ? unknown(failed) : reason === "none" ? noServices() : noMatch("service", { ...filter, types: [type ?? [], filter.types].flat() }));
    list.show(shown, { question: shownFor, reason, empty, stale: !isKnown && Boolean(failed) });
    fill(total, isKnown && (shown.length === ofKind.length ? counted(shown.length, "service") : `${number(shown.length)} of ${number(ofKind.length)}`));
    chips.show(model.loaded ? typeChips(all, { type, only }, holders) : []);
    search.showHints([...filter.hints, ...fieldHints(filter, all), ...versions.texts()]);
  }

  onChange(signal, update);
  runCountdowns(signal);

  return ({ item }) => {
    filter = search.read();
    versions.ask({ ...filter, types: [address().type ?? [], filter.types].flat() });
    passing.ask(filter.where.length > 0 ? filter.where : null);
    update();
    if (item) list.select(item);
    panel.show(item, (title, signal) => serviceDetail(item, title, signal));
  };
}
