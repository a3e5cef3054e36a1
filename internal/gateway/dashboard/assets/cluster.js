// The servers: registrars, and the members of each store.

import { get, poll } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { badge, counted, emptyState, heading, number, problem, table } from "./parts.js";

const mono = (text) => h("span.mono", null, text);
const shortID = (id) => h("span.mono.key", { title: id }, id.slice(0, 8));

function registrarCard({ registrars, self }) {
  const rows = registrars.map(({ id, host, groups, addr }) => [
    h("span", null, h("span.name", null, host), " ", id === self && badge("quiet", "this server")), groups.join(", "), mono(addr), shortID(id),
  ]);
  const advice = registrars.length === 1 ? "Run djinn serve on a second machine, and lookup survives the loss of either." : `${registrars.length} in reach`;
  return h("section.card", null,
    h("div.card-head", null, h("h2", null, "Registrars"), h("span.total.note", null, advice)),
    table(["Host", "Groups", "Address", "ID"], rows));
}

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
    hasTwin && h("div.card-body", null, problem({ message: `Another store has this name. New nodes refuse both until told which to use, as with --store ${store.id}.` })),
    table(["Host", "Role", "State", "Address", "ID"], rows));
}

function storeCards(stores) {
  if (stores.length > 0) return stores.map((store) => storeCard(store, stores));
  return h("div.card", null, emptyState("cluster", "No store", "Spaces, locks and mailboxes need one. Start a server without --no-store.", "djinn serve"));
}

export function clusterView(root, signal) {
  const [message, registrars, stores] = [h("div"), h("div"), h("div.stack")];
  const showRegistrars = redraw(registrars, registrarCard);
  const showStores = redraw(stores, storeCards);
  const showProblem = redraw(message, (text) => text && problem({ message: text }));
  fill(root, h("section.view", { tabindex: "0" }, heading("Cluster"), message, registrars, stores));
  poll(signal, 2500, async () => {
    try {
      showRegistrars({ registrars: await get("registrars", { signal }), self: (await get("server", { signal })).id });
      showStores(await get("cluster", { signal }));
      showProblem("");
    } catch (error) {
      showProblem(error.message);
    }
  });
}
