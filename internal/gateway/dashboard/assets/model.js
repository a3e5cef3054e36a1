// The group's services, kept current by one watch.

import { follow } from "./api.js";
import { byText, shortIDLength, valueText } from "./parts.js";

export const model = {
  // link is "connecting", "live", "stale" (the server has no registrar), "slow" or "offline".
  link: "connecting",
  // error is why the link was last lost.
  error: null,
  // heardAt is when the services were last known to be current.
  heardAt: 0,
  loaded: false,
  serverID: null,
  byID: new Map(),
  // revision counts the changes to the services.
  revision: 0,
};

const listeners = new EventTarget();
let sorted = [];
let unsorted = [];
let pending = null;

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
export function describe(item) {
  const fields = item.attributes.flatMap(({ type, fields }) =>
    Object.entries(fields).map(([name, value]) => [type === "Attr" ? name : `${type}.${name}`, value]));
  const label = item.name || item.id.slice(0, shortIDLength);
  const words = [label, item.types, item.endpoints.map((e) => e.addr), fields.map(([n, v]) => `${n}=${valueText(v)}`)];
  return {
    key: item.id, id: item.id, item, fields, label,
    own: item.types.every((type) => type.startsWith("djinn.")),
    text: words.flat().join("\n").toLowerCase(),
  };
}

export function attribute(service, type) {
  return service.item.attributes.find((tuple) => tuple.type === type)?.fields;
}

function put(item) {
  const service = describe(item);
  model.byID.set(item.id, service);
  if (unsorted.push(service) > 2 * model.byID.size + 1000) services();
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
    removed: ({ id }) => model.byID.delete(id),
    synced() {
      for (const id of unconfirmed) model.byID.delete(id);
      unconfirmed.clear();
      model.loaded = true;
      model.heardAt = Date.now();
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
    onAnswer() {
      if (link === "live") model.heardAt = Date.now();
      if (model.link !== link) show(link);
    },
    onError(error) {
      model.error = error;
      show(error.code === "slow" ? "slow" : "offline");
    },
    onEvent(name, data) {
      handlers[name]?.(data);
      model.revision++;
      show(link);
    },
  });
}

export const isCutOff = () => model.link === "slow" || model.link === "offline";
