// Messages on the bus as they pass, with a count for each subject.

import { follow, path, poll } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { virtualList } from "./list.js";
import { badge, byText, clip, clock, counted, emptyState, fieldList, heading, number, problem, searchBox } from "./parts.js";

const maxMessages = 1000;
const maxSubjects = 500;

let pattern = ">";

function row({ time, message, notice }) {
  return [
    h("time.mono", null, clock(time)),
    notice ? h("span", null, badge("bad", "gap")) : h("span.cell.name.mono", { title: message.subject }, message.subject),
    notice ? h("span.cell.fields", null, notice) : h("span.cell.fields.mono", null, fieldList(Object.entries(message.fields))),
  ];
}

export function subjectsView(root, viewSignal) {
  let entries = [];
  let counts = new Map();
  let received = 0;
  let paused = false;
  let listening = null;

  const whole = h("pre.result", { hidden: true, tabindex: "0", "aria-label": "The chosen message" });
  const list = virtualList({
    label: "Messages, newest first", kind: "messages", signal: viewSignal, draw: row,
    key: (entry) => entry.key,
    open: ({ message, notice }) => (fill(whole, notice ?? clip(JSON.stringify(message, null, 2), 100_000)).hidden = false),
  });
  const { input, box } = searchBox({ "aria-label": "Subject pattern", placeholder: "sensor.*.temp", value: pattern });
  const pause = h("button", { type: "button", onclick: () => fill(pause, (paused = !paused) ? "Resume" : "Pause") }, "Pause");
  const form = h("form.controls", { onsubmit }, box, h("button.primary", { type: "submit" }, "Listen"), pause);
  const total = h("span.total", { id: "total" });
  const message = h("div");
  const chips = h("div.chips", { role: "group", "aria-label": "Subjects heard" });
  const columns = h("div.columns.messages", { "aria-hidden": "true" }, h("span", null, "Time"), h("span", null, "Subject"), h("span.fields", null, "Fields"));
  const blank = h("div.blank", null, emptyState("subjects", "No messages yet",
    "Messages appear as they are published. In a pattern, * stands for one label and a final > for the rest.",
    `djinn pub sensor.kitchen.temp '{"c":21.5}'`));
  const card = h("div.card.grow.is-blank", null, columns, list.element, blank);
  fill(root, h("section.view", null, heading("Subjects", total, form), chips, message, card, whole));

  const showCounts = redraw(chips, (busiest) => busiest.map(([subject, count]) =>
    h("span.chip.mono", null, h("span.cell", null, subject), h("span.count", null, number(count)))));

  function add(entry) {
    if (entries.push({ key: entries.length ? entries.at(-1).key + 1 : 0, time: Date.now(), ...entry }) > maxMessages) entries.shift();
  }

  function onEvent(name, data) {
    if (name === "gap") add({ notice: data.detail });
    if (name === "reset") add({ notice: "Contact was lost, and messages may be missing" });
    if (name !== "message") return;
    received++;
    if (counts.has(data.subject) || counts.size < maxSubjects) counts.set(data.subject, (counts.get(data.subject) ?? 0) + 1);
    add({ message: data });
  }

  function onsubmit(event) {
    event?.preventDefault();
    listening?.abort();
    listening = new AbortController();
    input.value = pattern = input.value.trim() || ">";
    [entries, counts, received] = [[], new Map(), 0];
    whole.hidden = true;
    card.dataset.listening = "false";
    follow(path`subjects/${pattern}`, {
      signal: AbortSignal.any([viewSignal, listening.signal]), onEvent,
      onOpen() {
        card.dataset.listening = "true";
        fill(message);
      },
      onError: (error) => fill(message, problem(error)),
    });
  }

  onsubmit();
  poll(viewSignal, 200, () => {
    fill(total, counted(received, "message"));
    if (paused) return;
    card.classList.toggle("is-blank", entries.length === 0);
    list.show(entries.toReversed());
    showCounts([...counts].sort((a, b) => b[1] - a[1]).slice(0, 12).sort((a, b) => byText(a[0], b[0])));
  });
}
