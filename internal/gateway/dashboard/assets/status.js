// One look at the site: what is wrong, what went missing, the servers and the stores.

import { link } from "./address.js";
import { get } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { sentence } from "./failures.js";
import { describeEvent } from "./history.js";
import { loader } from "./loader.js";
import { model } from "./model.js";
import { badge, clock, counted, heading, mono, plural, shortID, stat, table, tags, unknown } from "./parts.js";
import { storeCards } from "./stores.js";

const maxMissing = 20;
// With servers down, the status waits for each of its questions to run out of time.
const patience = 45_000;

// prose shows the commands that the server puts in quotes or backquotes as code.
const prose = (text) => sentence(text).split(/(?:`|'(?=djinn ))([^`']*)[`']/).map((part, i) => (i % 2 ? h("code", null, part) : part));

function card(title, note, ...body) {
  return h("section.card", null, h("div.card-head", null, h("h2", null, title), h("span.total.note", null, note)), body);
}

// A count is absent if the store could not be asked, and is then left out.
function summaryCard({ counts, problems, notes }) {
  const nouns = { services: "service", types: "type", spaces: "space", tuples: "tuple", failed: "failed tuple", mailboxes: "mailbox" };
  return h("section.card", null,
    h("div.card-body.stats.summary", null, Object.entries(nouns).filter(([key]) => key in counts).map(([key, noun]) =>
      stat(counts[key], plural(counts[key], noun), key === "failed" && counts[key] > 0 ? "bad" : "plain"))),
    problems.map(({ detail, remedy }) => h("div.finding", null, h("strong", null, prose(detail)), h("p.note", null, prose(remedy)))),
    notes.map((note) => h("p.note.card-body", null, prose(note))));
}

function missingCard(missing) {
  const rows = missing.slice(0, maxMissing).map(describeEvent).map(({ name, service, time, cause }) =>
    [h("a.name", { href: link({ view: "timeline", item: service.id }), dir: "auto" }, name), tags(service.item.types), mono(clock(time)), cause]);
  const note = `${counted(missing.length, "service")} in the last 24 hours${missing.length > maxMissing ? `, the newest ${maxMissing} shown` : ""}`;
  return missing.length > 0 && card("Went missing", note, table(["Service", "Type", "Left", "Cause"], rows));
}

function serversCard([servers, self, isWell]) {
  const rows = servers.map(({ id, host, addr, version, started }) => [
    h("span", null, h("span.name", null, host), " ", id === self && badge("quiet", "this server")),
    version ? mono(version) : h("span.key", null, "too old to say"), started && mono(clock(started)), mono(addr), shortID(id),
  ]);
  const advice = servers.length === 1 && isWell ? "Run djinn serve on a second machine, and lookup survives the loss of either." : `${servers.length} in reach`;
  return card("Servers", advice, table(["Host", "Version", "Started", "Address", "ID"], rows));
}

export function statusView(root, signal) {
  const [verdict, summary, missing, servers, stores] = [h("span.total", { id: "total" }), h("div"), h("div"), h("div"), h("div.stack")];
  const showSummary = redraw(summary, ({ site, failed }) => (site ? summaryCard(site) : h("div.card.card-body", null, unknown(failed))));
  const [showMissing, showStores] = [redraw(missing, missingCard), redraw(stores, storeCards)];
  const showServers = redraw(servers, serversCard);
  const watch = (what, route) => loader({ what, signal, onChange: update, rest: () => 2000, load: (_, signal) => get(route, { signal, patience }) });
  const [site, cluster] = [watch("The status", "status"), watch("The stores", "cluster")];
  fill(root, h("section.view", { tabindex: "0" }, heading("Status", verdict), site.notice, summary, missing, servers, cluster.notice, stores));

  function update() {
    const { counts, problems, notes } = site.answer ?? {};
    showSummary({ site: site.current && { counts, problems, notes }, failed: !site.current && Boolean(site.error) });
    if (cluster.current) showStores(cluster.answer);
    cluster.notice.hidden = Boolean(site.error);
    if (!site.current) return;
    fill(verdict, site.error ? badge("quiet", "Not known") : problems.length > 0 ? badge("bad", counted(problems.length, "problem")) : badge("good", "Nothing is wrong"));
    showMissing(site.answer.missing);
    showServers([site.answer.servers, model.serverID, problems.length === 0]);
  }

  site.ask({});
  cluster.ask({});
  update();
}
