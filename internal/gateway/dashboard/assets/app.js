// The frame around the views: navigation, theme, the state of the link, and the token.

import { get, hasToken, refusals, setToken } from "./api.js";
import { channelsView } from "./channels.js";
import { clusterView } from "./cluster.js";
import { fill, h, icon } from "./dom.js";
import { model, onChange, watchServices } from "./model.js";
import { setGroups } from "./parts.js";
import { servicesView } from "./services.js";
import { spacesView } from "./spaces.js";
import { subjectsView } from "./subjects.js";
import { timelineView } from "./timeline.js";

// A view fills its root until its signal aborts. It may return a function, which is
// given the rest of the address: the ID in #/services/ID.
const views = new Map([
  ["services", ["Services", servicesView]],
  ["timeline", ["Timeline", timelineView]],
  ["spaces", ["Spaces", spacesView]],
  ["subjects", ["Subjects", subjectsView]],
  ["channels", ["Channels", channelsView]],
  ["cluster", ["Cluster", clusterView]],
]);

const links = {
  connecting: ["Connecting"],
  live: ["Live"],
  stale: ["Stale", "The server has no registrar in reach. This is the last that it saw."],
  offline: ["Offline", "The server does not answer. This is the last that it said; trying again."],
};

// A browser allows six connections to a server, so a tab that is out of sight gives its own up.
const hiddenGrace = 5 * 60_000;

const byID = (id) => document.getElementById(id);
let session = null;
let current = null;

function route() {
  const [, wanted, ...rest] = location.hash.split("/");
  const name = views.has(wanted) ? wanted : "services";
  const [title, view] = views.get(name);
  if (current?.name !== name) {
    current?.leave.abort();
    const leave = new AbortController();
    current = { name, leave, show: view(byID("main"), AbortSignal.any([session.signal, leave.signal])) };
    document.title = `${title} · Djinn`;
    for (const link of byID("nav").children) link.ariaCurrent = link.hash === `#/${name}` ? "page" : null;
  }
  current.show?.(new URLSearchParams(`rest=${rest.join("/")}`).get("rest"));
}

function showLink() {
  const [label, warning] = links[model.link];
  if (byID("link").dataset.state === model.link) return;
  fill(byID("link"), label).dataset.state = model.link;
  fill(byID("banner"), warning).hidden = !warning;
}

function showServer({ groups, host }) {
  setGroups(groups);
  fill(byID("where"), h("strong.cell", null, groups.join(", ")), h("span.cell", null, `on ${host}`));
}

function onShortcut(event) {
  if (event.target.matches("input, textarea") || event.ctrlKey || event.metaKey || event.altKey) return;
  const link = byID("nav").children[Number(event.key) - 1];
  if (event.key === "/") document.querySelector(".search input")?.focus();
  else if (link) link.click();
  else return;
  event.preventDefault();
}

async function start() {
  session = new AbortController();
  current = null;
  const { signal } = session;
  // A server that does not answer is reported by the watch.
  await get("server", { signal }).then(showServer, () => {});
  if (signal.aborted) return;
  watchServices(signal);
  onChange(signal, showLink);
  addEventListener("hashchange", route, { signal });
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
    h("div.empty-icon", null, icon("lock")), h("h1", null, "This server needs a token"),
    h("p", null, "Paste a line of the file that it was given as --http-token-file. It is kept until you close this tab."),
    h("input", { hidden: true, autocomplete: "username", value: "djinn" }), // Password managers look for one.
    h("div.controls", null, input, h("button.primary", { type: "submit" }, "Unlock")),
    reason && h("p.problem", { role: "alert" }, reason)));
  input.focus();
}

function restWhileHidden() {
  let timer = null;
  let resting = false;
  document.addEventListener("visibilitychange", () => {
    clearTimeout(timer);
    if (document.hidden) {
      timer = setTimeout(() => {
        resting = true;
        session.abort();
      }, hiddenGrace);
    } else if (resting) {
      resting = false;
      start();
    }
  });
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
  h("a", { href: `#/${name}`, "aria-keyshortcuts": String(i + 1) }, icon(name), h("span", null, title))));
refusals.addEventListener("token", askForToken);
setUpTheme();
restWhileHidden();
start();
