// The frame around the views: navigation, theme, the state of the link, and the token.

import { address, amend, linkWith, moves } from "./address.js";
import { get, hasToken, refusals, setToken } from "./api.js";
import { channelsView } from "./channels.js";
import { fill, h, icon } from "./dom.js";
import { explain } from "./failures.js";
import { loader } from "./loader.js";
import { locksView } from "./locks.js";
import { mailboxesView } from "./mailboxes.js";
import { model, onChange, watchServices } from "./model.js";
import { clock, label, setGroups } from "./parts.js";
import { servicesView } from "./services.js";
import { spacesView } from "./spaces.js";
import { statusView } from "./status.js";
import { subjectsView } from "./subjects.js";
import { timelineView } from "./timeline.js";

// A view fills its root until its signal aborts. It may return a function, which is given each address.
const views = new Map([
  ["services", ["Services", servicesView]],
  ["timeline", ["Timeline", timelineView]],
  ["spaces", ["Spaces", spacesView]],
  ["subjects", ["Subjects", subjectsView]],
  ["channels", ["Channels", channelsView]],
  ["status", ["Status", statusView]],
  ["locks", ["Locks", locksView]],
  ["mailboxes", ["Mailboxes", mailboxesView]],
]);

const links = {
  connecting: ["Connecting"],
  live: ["Live"],
  stale: ["Stale", "The server has no registrar in reach. Run djinn doctor on its machine."],
  slow: ["No answer", "The server has stopped answering. Check its machine, and the network to it."],
  offline: ["Offline"],
};

const byID = (id) => document.getElementById(id);
let session = null;
let current = null;

function route() {
  const place = address();
  if (!views.has(place.view)) return amend({ view: place.view === "cluster" ? "status" : "services" });
  const [title, view] = views.get(place.view);
  if (current?.name !== place.view) {
    current?.leave.abort();
    const leave = new AbortController();
    current = { name: place.view, leave, show: view(byID("main"), AbortSignal.any([session.signal, leave.signal])) };
    document.title = `${title} · Djinn`;
    for (const link of byID("nav").children) link.ariaCurrent = link.dataset.view === place.view ? "page" : null;
  }
  // Coming back to a view finds it as it was left, with its panel closed.
  byID("nav").querySelector("[aria-current]").href = linkWith({ open: "", item: place.view === "spaces" ? place.item : "" });
  current.show?.(place);
}

function showLink() {
  const [name, warning = model.link === "offline" && explain(model.error)] = links[model.link];
  const text = warning ? `${warning}${model.loaded ? ` This is what it knew at ${clock(model.heardAt)}.` : ""} Trying again.` : "";
  if (byID("link").dataset.state === model.link && byID("banner").textContent === text) return;
  fill(byID("link"), name).dataset.state = model.link;
  fill(byID("banner"), text).hidden = !warning;
}

function showServer(signal) {
  const server = loader({
    what: "The server's name", signal, rest: () => 60_000,
    load: (_, signal) => get("server", { signal }),
    onChange() {
      if (!server.answer) return; // The banner tells of a server that does not answer.
      const { groups, host, id } = server.answer;
      model.serverID = id;
      setGroups(groups);
      fill(byID("where"), label(groups.join(", "), ".name"), label(`on ${host}`, ".host"));
    },
  });
  server.ask({});
}

function onShortcut(event) {
  if (event.target.matches("input, textarea") || event.ctrlKey || event.metaKey || event.altKey) return;
  const link = byID("nav").children[Number(event.key) - 1];
  if (event.key === "/") document.querySelector(".search input")?.focus();
  else if (link) link.click();
  else return;
  event.preventDefault();
}

function start() {
  session = new AbortController();
  current = null;
  const { signal } = session;
  showServer(signal);
  watchServices(signal);
  onChange(signal, showLink);
  moves.addEventListener("move", route, { signal });
  addEventListener("keydown", onShortcut, { signal });
  route();
}

function askForToken({ detail }) {
  if (session.signal.aborted) return;
  session.abort();
  fill(byID("link"), "Locked").dataset.state = "locked";
  byID("banner").hidden = true;
  const input = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*", "aria-label": "Token", placeholder: "Token", autocomplete: "current-password" });
  const onsubmit = (event) => {
    event.preventDefault();
    setToken(input.value.trim());
    start();
  };
  const reason = detail.includes("--http-token-file") ? detail : hasToken() && "That token is not one of this server's.";
  fill(byID("main"), h("form.empty.unlock", { onsubmit },
    h("div.empty-icon", null, icon("locks")), h("h1", null, "This server needs a token"),
    h("p", null, "Paste a line of the file that it was given as --http-token-file. It is kept until you close this tab."),
    h("input", { hidden: true, autocomplete: "username", value: "djinn" }), // Password managers look for one.
    h("div.controls", null, input, h("button.primary", { type: "submit" }, "Unlock")),
    reason && h("p.problem", { role: "alert" }, reason)));
  input.focus();
}

function setUpTheme() {
  const root = document.documentElement;
  const system = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  root.dataset.theme = localStorage.getItem("djinn-theme") ?? "";
  fill(byID("theme"), icon("theme")).addEventListener("click", () => {
    const next = (root.dataset.theme || system()) === "dark" ? "light" : "dark";
    root.dataset.theme = next === system() ? "" : next;
    localStorage.setItem("djinn-theme", root.dataset.theme);
  });
}

fill(byID("nav"), [...views].map(([name, [title]], i) =>
  h("a", { href: `#/${name}`, "data-view": name, "aria-keyshortcuts": String(i + 1) }, icon(name), h("span", null, title))));
refusals.addEventListener("token", askForToken);
setUpTheme();
start();
