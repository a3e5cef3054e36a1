// The group's services and their recent history, kept current by one watch.

import { follow } from "./api.js";
import { byText, valueText } from "./parts.js";

const maxHistory = 2000;

export const model = {
  // link is "connecting", "live", "stale" (the server has no registrar) or "offline".
  link: "connecting",
  loaded: false,
  byID: new Map(),
  // history holds {key, time, kind, reason, service, previous}, oldest first.
  history: [],
};

const listeners = new EventTarget();
let sorted = [];
let unsorted = [];
let pending = null;
let nextKey = 0;

// onChange calls listener now and after changes, at most ten times a second, until signal aborts.
export function onChange(signal, listener) {
  listeners.addEventListener("change", listener, { signal });
  listener();
}

function changed() {
  pending ??= setTimeout(() => {
    pending = null;
    listeners.dispatchEvent(new Event("change"));
  }, 100);
}

// services lists every service by name. Sorting a list that is mostly in order is cheap.
export function services() {
  if (unsorted.length > 0 || sorted.length !== model.byID.size) {
    sorted = sorted.concat(unsorted).filter((service) => model.byID.get(service.id) === service);
    sorted.sort((a, b) => byText(a.label, b.label) || byText(a.id, b.id));
    unsorted = [];
  }
  return sorted;
}

// describe adds to an item what the views need of it.
function describe(item) {
  const fields = item.attributes.flatMap(({ type, fields }) =>
    Object.entries(fields).map(([name, value]) => [type === "Attr" ? name : `${type}.${name}`, value]));
  const words = [item.id, item.name, item.types, item.endpoints.map((e) => e.addr), fields.map(([n, v]) => `${n} ${valueText(v)}`)];
  return {
    id: item.id, item, fields,
    label: item.name || item.id.slice(0, 8),
    own: item.types.every((type) => type.startsWith("djinn.")),
    text: words.flat().join("\n").toLowerCase(),
  };
}

export function attribute(service, type) {
  return service.item.attributes.find((tuple) => tuple.type === type)?.fields;
}

function record(kind, service, details) {
  if (!model.loaded) return;
  model.history.push({ key: nextKey++, time: Date.now(), kind, service, ...details });
  if (model.history.length > maxHistory) model.history.shift();
}

function put(item) {
  const previous = model.byID.get(item.id);
  if (previous && JSON.stringify(previous.item) === JSON.stringify(item)) return;
  const service = describe(item);
  model.byID.set(item.id, service);
  if (unsorted.push(service) > 2 * model.byID.size + 1000) services();
  record(previous ? "changed" : "added", service, { previous });
}

function remove(id, reason) {
  const service = model.byID.get(id);
  if (model.byID.delete(id)) record("removed", service, { reason });
}

// watchServices keeps the model current until signal aborts.
export function watchServices(signal) {
  // A new snapshot confirms what is still there; the rest went while we were away.
  let unconfirmed = new Set(model.byID.keys());
  let link = "connecting";
  const handlers = {
    reset() {
      unconfirmed = new Set(model.byID.keys());
    },
    added({ item }) {
      unconfirmed.delete(item.id);
      put(item);
    },
    changed: ({ item }) => put(item),
    removed: ({ id, reason }) => remove(id, reason),
    synced() {
      for (const id of unconfirmed) remove(id, "lost");
      unconfirmed.clear();
      model.loaded = true;
      link = "live";
    },
    stale() {
      link = "stale";
    },
  };
  const show = (state) => {
    model.link = state;
    changed();
  };
  follow("watch", {
    signal,
    onOpen: () => show(link),
    onError: () => show("offline"),
    onEvent(name, data) {
      handlers[name]?.(data);
      show(link);
    },
  });
}
