// Puts the entries of the history record in words.

import { describe } from "./model.js";
import { clip, valueText } from "./parts.js";

const maxChanges = 8;

const reasons = {
  expired: "Its lease ran out",
  cancelled: "Its holder withdrew it",
};

function summary({ item, fields }) {
  return new Map([
    ["(name)", item.name], ["(types)", item.types.join(" ")], ["(endpoints)", item.endpoints.map((e) => e.addr).join(" ")],
    ...fields.map(([name, value]) => [name, valueText(value)]),
  ]);
}

function difference(previous, service) {
  const [before, after] = [summary(previous), summary(service)];
  const side = (text) => clip(text ?? "none", 80);
  const names = [...new Set([...before.keys(), ...after.keys()])].filter((name) => before.get(name) !== after.get(name));
  const listed = names.slice(0, maxChanges).map((name) => `${name} ${side(before.get(name))} → ${side(after.get(name))}`).join(", ");
  return names.length > maxChanges ? `${listed}, and ${names.length - maxChanges} more` : listed;
}

function toneOf({ event, deliberate }) {
  if (event === "removed") return deliberate ? "quiet" : "bad";
  return { added: "good", changed: "info" }[event] ?? "warn";
}

// describeEvent returns {key, time, kind, tone, name, cause, service}. An event of a server has no service.
export function describeEvent(entry) {
  const { time, event, reason, detail, item, previous, server } = entry;
  const service = item && describe(item);
  const cause = previous ? difference(describe(previous), service) : (detail || reasons[reason] || reason || "");
  return {
    key: [time, event, entry.id ?? server].join(" "), time, service, cause, reason,
    kind: reason === "expired" ? reason : event, event, tone: toneOf(entry),
    name: service?.label ?? `server on ${server}`,
  };
}
