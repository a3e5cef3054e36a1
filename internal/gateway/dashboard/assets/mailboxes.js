// The mailboxes of the store: what waits in each, and what each subscribes to. Looking takes nothing.

import { actionForm, outcomeBox, textField } from "./actions.js";
import { address, go, linkWith } from "./address.js";
import { get, path, request } from "./api.js";
import { fill, h, keyed, redraw } from "./dom.js";
import { problem, sentence } from "./failures.js";
import { filterBox, hasWords, noMatch, parseFilter, wordsOnly } from "./filter.js";
import { listCard } from "./list.js";
import { loader } from "./loader.js";
import { sidePanel } from "./panel.js";
import { badge, counted, duration, emptyState, fieldList, heading, jsonBlock, label, number, pairs, size, unknown } from "./parts.js";

// Large messages are read less often, so that looking costs the store about this many bytes a millisecond.
const pace = 1000;

function stateOf({ messages, claimed, capacity, subscriptions }) {
  if (messages + claimed >= capacity) return ["bad", "full"];
  if (subscriptions.some(({ active }) => !active)) return ["warn", "stalled"];
  return ["good", "open"];
}

function describe(box) {
  const [tone, state] = stateOf(box);
  const cells = [box.name, state, `${number(box.messages)} waiting`, number(box.readers), box.subscriptions.map(({ source }) => source).join(", ")];
  return { key: box.name, tone, cells, text: [...cells, ...box.subscriptions.map(({ name }) => name)].join("\n").toLowerCase() };
}

function row({ tone, cells: [name, state, waiting, readers, sources] }) {
  return [label(name, ".name"), h("span", null, badge(tone, state)), label(waiting), label(readers, ".readers"), label(sources, ".fields.mono")];
}

function noMailboxes() {
  return emptyState("mailboxes", "No mailboxes yet", "A mailbox keeps messages and events for a program that is not always there.",
    "djinn mailbox create door", "djinn mailbox subscribe door rings subject 'door.>'");
}

// message shows one on a line, which opens to all of it. One from the bus goes by its subject.
function message({ tuple: { type, fields }, cut, bytes }) {
  const fromBus = type === "BusMessage" && typeof fields.subject === "string" && typeof fields.fields === "object";
  const title = fromBus ? h("strong", null, fields.subject) : type === "Gap" ? badge("warn", "gap") : h("strong", null, type);
  return [
    h("summary", null, h("span.cell", null, title, h("span.note.mono", null, fieldList(Object.entries((fromBus && fields.fields) || fields))))),
    h("div.card-body", null, cut && h("p.note", null, `Shortened from ${size(bytes)}. djinn mailbox read gives it whole.`), jsonBlock(fields)),
  ];
}

function messageSection(name, signal) {
  const [note, list] = [h("p.note"), h("div")];
  const showMessages = keyed(list, (entry) => h("details.method.message", null, message(entry)));
  const preview = loader({
    what: "The messages", signal, rest: ({ read }) => Math.max(1000, read / pace),
    load: (_, signal) => get(path`mailboxes/${name}/preview`, { signal }),
    onChange() {
      if (!preview.current) return;
      const { rows, complete } = preview.answer;
      fill(note, rows.length === 0 ? "None is waiting." : !complete && `The oldest ${number(rows.length)} are shown.`);
      showMessages(rows);
    },
  });
  preview.ask({});
  return [h("h3", null, "Messages"), preview.notice, note, list];
}

function subscribeForm(name, outcome, refresh) {
  const [[nameField, called], [subjectField, pattern]] = [textField("Name", { size: 8 }), textField("Subject", { size: 12, placeholder: "door.>" })];
  return actionForm({
    verb: "Subscribe", fields: [nameField, subjectField], outcome,
    async run() {
      const body = JSON.stringify({ subject: pattern.value.trim() });
      const { active } = await request("PUT", path`mailboxes/${name}/subscriptions/${called.value.trim()}`, { body }).finally(refresh);
      return active ? "Subscribed." : "Subscribed, but nothing comes yet. The store keeps trying.";
    },
  });
}

function subscription(box, { name, source, active, problem: cause }, outcome, refresh) {
  return h("div.subscription", null,
    pairs([[name, [source, " ", active ? badge("good", "active") : badge("warn", "stalled")]]]),
    cause && problem(sentence(cause), " The store keeps trying."),
    actionForm({
      verb: "Unsubscribe", outcome, warning: "What comes from now on is not kept. What has been delivered stays.",
      run: async () => (await request("DELETE", path`mailboxes/${box}/subscriptions/${name}`).finally(refresh), `Unsubscribed ${name}.`),
    }));
}

// mailboxDetail returns the panel's content, and a function that takes the mailbox's state, or null if it is gone.
function mailboxDetail(name, signal, refresh) {
  const [facts, subscriptions, body, outcome] = [h("div"), h("div"), h("div"), outcomeBox()];
  const showFacts = redraw(facts, (box) => (box ? pairs([
    ["Waiting", `${number(box.messages)}, with room for ${number(box.capacity)}`], ["Being read", number(box.claimed)], ["Readers", number(box.readers)],
    ["Lease", box.remaining && `${duration(Number(box.remaining.rawJSON ?? box.remaining))} left`],
  ]) : h("p.note", null, "There is no such mailbox. It was deleted, or its lease ran out.")));
  const showSubscriptions = redraw(subscriptions, (all) =>
    (all.length > 0 ? all.map((each) => subscription(name, each, outcome, refresh)) : h("p.note", null, "It has none, and gets only what is sent to it.")));
  let existing = null;

  function show(box) {
    showFacts(box);
    if (box) showSubscriptions(box.subscriptions);
    if (Boolean(box) === Boolean(existing)) return;
    existing?.abort();
    existing = box && new AbortController();
    fill(body, box && [
      actionForm({
        verb: "Delete", outcome, warning: "This deletes the mailbox, with its messages and subscriptions.",
        run: async () => (await request("DELETE", path`mailboxes/${name}`).finally(refresh), "Deleted."),
      }),
      h("h3", null, "Subscriptions"), subscriptions, subscribeForm(name, outcome, refresh), outcome,
      messageSection(name, AbortSignal.any([signal, existing.signal])),
    ]);
  }

  return [[facts, body], show];
}

// newMailbox opens one that exists, since creating it again would change its capacity and lease.
function newMailbox(boxes) {
  const [[field, input], outcome] = [textField("Name", {}), outcomeBox()];
  async function run() {
    const name = input.value.trim();
    if (!(await get("mailboxes")).some((box) => box.name === name)) await request("PUT", path`mailboxes/${name}`);
    await boxes.refresh();
    go({ item: name, open: "" });
  }
  return [actionForm({ verb: "Create", fields: [field], outcome, run }), outcome];
}

export function mailboxesView(root, signal) {
  let filter = parseFilter();
  let showOpen = null;
  const boxes = loader({ what: "Mailboxes", signal, load: (_, signal) => get("mailboxes", { signal }), onChange: update });
  const list = listCard({
    label: "Mailboxes", kind: "mailboxes", signal, draw: row,
    columns: [["Name"], ["State"], ["Messages"], ["Readers"], ["Subscribes to", "fields"]],
    open: ({ key }) => go({ item: key, open: "" }),
  });
  const search = filterBox({ label: "Filter mailboxes", placeholder: "Filter by word", signal, onLeave: list.enter });
  const [total, add] = [h("span.total", { id: "total" }), h("a.button", null, "Add")];
  const panel = sidePanel({ label: "Mailbox details", signal, list, close: () => go({ item: "", open: "" }) });
  fill(root, h("section.view", null, heading("Mailboxes", total, add, search.box), search.hints, boxes.notice, list.element), panel.element);

  function update() {
    const { q, item } = address();
    const all = (boxes.answer ?? []).map(describe);
    const shown = all.filter(({ text }) => hasWords(filter, text));
    const empty = () => (!boxes.current ? unknown(boxes.error) : all.length > 0 ? noMatch("mailbox", { words: filter.words, types: [], where: [] }) : noMailboxes());
    list.show(shown, { question: q, reason: [boxes.current, !boxes.error, all.length > 0], empty, stale: Boolean(boxes.error) });
    fill(total, boxes.current && counted(shown.length, "mailbox"));
    if (boxes.current && item) showOpen?.(boxes.answer.find((box) => box.name === item) ?? null);
  }

  boxes.ask({});

  return ({ item, open }) => {
    filter = search.read();
    search.showHints(wordsOnly(filter, "a mailbox"));
    add.href = linkWith({ item: "", open: "new" });
    panel.show(item ? `=${item}` : open, (title, signal) => {
      fill(title, item || "New mailbox");
      const [content, show] = item ? mailboxDetail(item, signal, boxes.refresh) : [newMailbox(boxes), null];
      showOpen = show;
      return content;
    });
    update();
    if (item) list.select(item);
  };
}
