// Messages on the bus as they pass, with a count for each subject.

import { address, go, linkWith } from "./address.js";
import { follow, path, poll } from "./api.js";
import { chipBar } from "./chips.js";
import { fill, h, redraw } from "./dom.js";
import { explain, problem } from "./failures.js";
import { listCard } from "./list.js";
import { sidePanel } from "./panel.js";
import { badge, clock, counted, emptyState, fieldList, heading, jsonBlock, label, number, pairs, searchBox, size, unknown } from "./parts.js";

const maxMessages = 1000;
const maxBytes = 32e6;
const maxSubjects = 100;

let nextKey = 0;

function row({ time, message, notice }) {
  return [
    h("time.mono", null, clock(time)),
    notice ? h("span", null, badge("bad", "gap")) : label(message.subject, ".name.mono"),
    notice ? h("span.cell.fields", null, notice) : h("span.cell.fields.mono", null, fieldList(Object.entries(message.fields))),
  ];
}

function messageDetail({ time, message, notice, bytes }, title) {
  fill(title, notice ? "A gap" : message.subject);
  if (notice) return h("p", null, notice);
  return [pairs([["Heard", clock(time)], ["Size", size(bytes)], ["Source", message.source], ["Reply to", message.reply]]), h("h3", null, "Fields"), jsonBlock(message.fields)];
}

// listen collects the newest messages of a pattern until signal aborts.
function listen(pattern, signal) {
  const heard = { pattern, entries: [], counts: new Map(), received: 0, dropped: false, moreSubjects: false, open: false, error: null };
  let held = 0;
  function add(entry) {
    heard.entries.push({ key: nextKey++, time: Date.now(), ...entry });
    held += entry.bytes;
    while (heard.entries.length > maxMessages || (held > maxBytes && heard.entries.length > 1)) {
      held -= heard.entries.shift().bytes;
      heard.dropped = true;
    }
  }
  follow(path`subjects/${pattern}`, {
    signal,
    onAnswer: () => Object.assign(heard, { open: true, error: null }),
    onError: (error) => Object.assign(heard, { open: false, error }),
    onEvent(name, data, bytes) {
      if (name === "gap") add({ notice: data.detail, bytes });
      if (name === "reset") add({ notice: "Contact was lost, or this tab was put to sleep, and messages may be missing", bytes });
      if (name !== "message") return;
      heard.received++;
      if (heard.counts.has(data.subject) || heard.counts.size < maxSubjects) heard.counts.set(data.subject, (heard.counts.get(data.subject) ?? 0) + 1);
      else heard.moreSubjects = true;
      add({ message: data, bytes });
    },
  });
  return heard;
}

function noMessages(pattern) {
  return emptyState("subjects", `No messages on ${pattern} yet`,
    "Messages appear as they are published. A pattern matches whole subjects: * stands for one label, and a final > for the rest, as in sensor.*.temp or sensor.>.",
    `djinn pub sensor.kitchen.temp '{"c":21.5}'`);
}

export function subjectsView(root, viewSignal) {
  let heard = null;
  let listening = null;
  let pausedAt = null; // How many messages had been received.

  const list = listCard({
    label: "Messages, newest first", kind: "messages", signal: viewSignal, draw: row,
    columns: [["Time"], ["Subject"], ["Fields", "fields"]],
    open: (entry) => panel.show(`message ${entry.key}`, (title) => messageDetail(entry, title)),
  });
  // A message is gone with the tab, so the address does not name the open one.
  const panel = sidePanel({ label: "Message", signal: viewSignal, list, close: () => panel.show(null) });
  const { input, box } = searchBox({ "aria-label": "Subject pattern", placeholder: "sensor.*.temp" });
  const pause = h("button.pause", { type: "button", onclick: () => setPaused(pausedAt === null) }, "Pause");
  const form = h("form.controls", { onsubmit }, box, h("button.primary", { type: "submit" }, "Listen"), pause);
  const [total, message] = [h("span.total", { id: "total" }), h("div")];
  const chips = chipBar("Subjects heard", viewSignal);
  const showTotal = redraw(total, (parts) => parts.filter(Boolean).join(", "));
  const showProblem = redraw(message, (text) => text && problem(text));
  fill(root, h("section.view", null, heading("Subjects", total, form), chips.element, message, list.element), panel.element);

  function onsubmit(event) {
    event.preventDefault();
    setPaused(false);
    go({ q: input.value.trim().replace(/^(["'])(.*)\1$/, "$2") });
  }

  function setPaused(paused) {
    pausedAt = paused ? heard.received : null;
    fill(pause, paused ? "Resume" : "Pause");
    update();
  }

  function update() {
    const { pattern, entries, counts, received, open, error } = heard;
    list.element.dataset.listening = open;
    showProblem(error && `Not listening. ${explain(error)}`);
    showTotal([
      (open || received > 0) && counted(received, "message"), heard.dropped && `the newest ${number(entries.length)} kept`,
      pausedAt !== null && `${number(received - pausedAt)} since the pause`, heard.moreSubjects && `the first ${maxSubjects} subjects counted`,
    ]);
    if (pausedAt !== null) return;
    list.show(entries.toReversed(), { question: pattern, reason: [open, !error], empty: () => (open ? noMessages(pattern) : unknown(error)) });
    // Chips stay in the order in which they were first heard.
    chips.show([[">"], ...counts].map(([subject, count]) =>
      ({ key: subject, text: subject === ">" ? "All" : subject, count, chosen: subject === pattern, href: linkWith({ q: subject === ">" ? "" : subject }) })));
  }

  function show({ q }) {
    const pattern = q || ">";
    if (pattern === heard?.pattern) return;
    input.value = pattern;
    listening?.abort();
    listening = new AbortController();
    heard = listen(pattern, AbortSignal.any([viewSignal, listening.signal]));
    panel.show(null);
    setPaused(false);
  }

  show(address());
  poll(viewSignal, 200, update);
  return show;
}
