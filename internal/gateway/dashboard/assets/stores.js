// The members of each store.

import { h } from "./dom.js";
import { problem } from "./failures.js";
import { badge, counted, emptyState, mono, number, shortID, table } from "./parts.js";

function health(store) {
  const voters = store.members.filter(({ role }) => role === "leader" || role === "follower");
  const up = voters.filter((member) => member.reachable).length;
  const spare = up - Math.floor(voters.length / 2) - 1;
  if (!store.available) return [badge("bad", "No leader"), "A majority of its members is out of reach, so it grants nothing."];
  const margin = spare > 0 ? `It survives the loss of ${counted(spare, "member")}.`
    : voters.length === 1 ? "Grow it to three members with djinn cluster add." : "It stops if another member is lost.";
  return [up < voters.length ? badge("warn", "Degraded") : badge("good", "Available"), margin];
}

function memberState({ reachable, behind, problem }) {
  if (problem) return h("span", null, badge("bad", "disk"), " ", problem);
  if (!reachable) return badge("bad", "out of reach");
  return behind > 0 ? `${number(behind)} behind` : "Up";
}

function storeCard(store, stores) {
  const [state, advice] = health(store);
  const hasTwin = stores.some((other) => other !== store && other.name === store.name && !other.provisional && !store.provisional);
  const rows = store.members.map((member) => [
    member.host ? h("span.name", null, member.host) : h("span.key", null, "unknown"), badge(member.role === "leader" ? "info" : "quiet", member.role), memberState(member), mono(member.addr), shortID(member.id),
  ]);
  return h("section.card", null,
    h("div.card-head", null,
      h("h2.cell", null, `Store ${store.name}`), shortID(store.id), h("span.total.note", null, advice),
      store.memory && badge("warn", "In memory"), store.provisional && badge("quiet", "Never written"), state),
    hasTwin && h("div.card-body", null, problem(`Another store has this name. New nodes refuse both until told which to use, as with --store ${store.id}.`)),
    table(["Host", "Role", "State", "Address", "ID"], rows));
}

export function storeCards(stores) {
  if (stores.length > 0) return stores.map((store) => storeCard(store, stores));
  return h("div.card", null, emptyState("status", "No store", "Spaces, locks and mailboxes need one. Start a server without --no-store.", "djinn serve"));
}
