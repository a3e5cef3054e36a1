// The live list of services, with its filter.

import { get, poll } from "./api.js";
import { detailPanel } from "./detail.js";
import { fill, h, redraw } from "./dom.js";
import { leaseMeter, runCountdowns } from "./leases.js";
import { virtualList } from "./list.js";
import { model, onChange, services } from "./model.js";
import { byText, counted, emptyState, fieldList, heading, number, problem, searchBox, splitQuery, tag } from "./parts.js";

const maxChips = 8;
// ownKind stands for Djinn's own services among the types. No type has a space in it.
const ownKind = "Djinn's own";

// The filter outlasts a visit to another view.
const filter = { text: "", kind: null };

function row(service) {
  const { item } = service;
  const endpoint = item.endpoints.find((e) => e.protocol !== "djinn") ?? item.endpoints[0];
  return [
    h("span.cell.name", { title: service.label }, service.label),
    h("span.cell.types", null, item.types.slice(0, 4).map(tag)),
    h("span.cell.address.mono", null, endpoint?.addr),
    h("span.cell.fields.mono", null, fieldList(service.fields)),
    leaseMeter(service.id),
  ];
}

// kindsOf counts services by type, commonest first.
function kindsOf(all) {
  const counts = new Map();
  let own = 0;
  for (const service of all) {
    if (service.own) own++;
    else for (const type of service.item.types) counts.set(type, (counts.get(type) ?? 0) + 1);
  }
  const kinds = [...counts].sort((a, b) => b[1] - a[1] || byText(a[0], b[0])).slice(0, maxChips);
  if (filter.kind && filter.kind !== ownKind && !kinds.some(([type]) => type === filter.kind)) {
    kinds.push([filter.kind, counts.get(filter.kind) ?? 0]);
  }
  return [[null, all.length - own], ...kinds, [ownKind, own]];
}

function isOfKind(service) {
  if (filter.kind === ownKind) return service.own;
  return !service.own && (filter.kind === null || service.item.types.includes(filter.kind));
}

function nothing(state) {
  if (state === "loading") return h("p.loading", null, "Loading services…");
  if (state === "filtered") {
    return emptyState("search", "No service matches",
      "A word matches any part of a service. A condition, such as ppm>=20, tests one field, whose name is case-sensitive.");
  }
  return state === "none" && emptyState("services", "No services yet",
    "Register one from any machine on this network, and it appears here at once. Or bring in the Bonjour devices that you already have.",
    "djinn register printer Location.room=201 --name hp-3 --port 631", "djinn serve --import all");
}

export function servicesView(root, signal) {
  // Conditions are tested by the server, so that they mean what they do everywhere else.
  let passing = null;
  let asking = null;
  let outdated = false;

  const list = virtualList({
    label: "Services", kind: "services", signal, draw: row,
    key: (service) => service.id,
    open: (service) => (location.hash = `#/services/${service.id}`),
  });
  const { input, box } = searchBox({
    "aria-label": "Filter services", placeholder: "Filter by word, or room=201", value: filter.text,
    oninput() {
      filter.text = input.value;
      list.element.scrollTop = 0;
      askServer();
      update();
    },
    onkeydown(event) {
      if (event.key !== "ArrowDown" && event.key !== "Enter") return;
      event.preventDefault();
      list.enter();
    },
  });
  const total = h("span.total", { id: "total" });
  const chips = h("div.chips", { role: "group", "aria-label": "Service types" });
  const message = h("div");
  const blank = h("div.blank");
  const columns = h("div.columns.services", { "aria-hidden": "true" },
    h("span", null, "Name"), h("span.types", null, "Type"), h("span.address", null, "Address"),
    h("span.fields", null, "Attributes"), h("span", null, "Lease"));
  const card = h("div.card.grow", null, columns, list.element, blank);
  const detail = detailPanel(signal, () => list.element.focus());
  fill(root, h("section.view", null, heading("Services", total, box), chips, message, card), detail.element);

  const showBlank = redraw(blank, nothing);
  const showChips = redraw(chips, ({ kinds, chosen }) => kinds.map(([kind, count]) =>
    h("button.chip", { type: "button", "data-kind": kind ?? "", "aria-pressed": String(kind === chosen), onclick: () => choose(kind) },
      h("span.cell", null, kind ?? "All"), h("span.count", null, number(count)))));

  function choose(kind) {
    filter.kind = kind;
    list.element.scrollTop = 0;
    update();
  }

  async function askServer() {
    asking?.abort();
    const mine = (asking = new AbortController());
    const { conditions } = splitQuery(filter.text);
    outdated = false;
    try {
      const options = { query: { where: conditions }, signal: AbortSignal.any([signal, mine.signal]) };
      passing = conditions.length === 0 ? null : new Set((await get("services", options)).map((item) => item.id));
      fill(message);
    } catch (error) {
      if (mine.signal.aborted) return;
      passing = new Set();
      fill(message, problem(error));
    }
    update();
  }

  function update() {
    const all = services();
    const words = splitQuery(filter.text).words.map((word) => word.toLowerCase());
    const ofKind = all.filter(isOfKind);
    const shown = ofKind.filter((s) => (!passing || passing.has(s.id)) && words.every((word) => s.text.includes(word)));
    const state = shown.length > 0 ? "some" : !model.loaded ? "loading" : filter.kind || ofKind.length > 0 ? "filtered" : "none";
    card.classList.toggle("is-blank", state !== "some");
    showBlank(state);
    list.show(shown);
    fill(total, shown.length === ofKind.length ? counted(shown.length, "service") : `${number(shown.length)} of ${number(ofKind.length)}`);
    const focused = document.activeElement.dataset.kind;
    showChips({ kinds: kindsOf(all), chosen: filter.kind });
    if (focused !== undefined) [...chips.children].find((chip) => chip.dataset.kind === focused)?.focus();
  }

  onChange(signal, () => {
    outdated = true;
    update();
  });
  poll(signal, 1000, () => outdated && splitQuery(filter.text).conditions.length > 0 && askServer());
  runCountdowns(signal);

  return (id) => {
    if (id) list.select(id);
    detail.show(id);
  };
}
