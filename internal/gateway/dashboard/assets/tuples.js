// A look at what one space holds: tuples in each state, and values. Looking takes nothing.

import { actionForm, outcomeBox } from "./actions.js";
import { go, linkWith } from "./address.js";
import { get, path, request } from "./api.js";
import { chipBar } from "./chips.js";
import { fill, h, redraw } from "./dom.js";
import { filterBox, isEmpty, noMatch, parseFilter } from "./filter.js";
import { listCard } from "./list.js";
import { loader } from "./loader.js";
import { sidePanel } from "./panel.js";
import { clip, clock, counted, fieldList, jsonBlock, label, loading, number, pairs, size, tags, unknown, valueText } from "./parts.js";
import { newValue, valueEditor } from "./values.js";

// For each state: its tab, the name of one row, and what an empty list means.
const states = new Map([
  ["tuples", ["Tuples", "tuple", "No tuple is ready to be taken."]],
  ["claimed", ["Claimed", "claim", "Nobody is working on a tuple."]],
  ["delayed", ["Delayed", "delayed tuple", "No tuple is scheduled, or waiting for its next attempt."]],
  ["failed", ["Failed", "failed tuple", "No tuple has used up its attempts."]],
  ["values", ["Values", "value", "No value is set."]],
]);

// Large tuples are read less often, so that looking costs the store about this many bytes a millisecond.
const pace = 1000;
const newValueKey = "+";

function remark({ worker, attempt, since, due, failure }) {
  const cause = failure && `${failure.error || "No cause was given"} (${counted(failure.attempts, "attempt")})`;
  if (attempt) return `${worker || "A worker"}, attempt ${attempt}${since ? `, since ${clock(since)}` : ""}`;
  if (due) return `Due at ${clock(due)}${cause ? `, after: ${cause}` : ""}`;
  return cause ?? "";
}

function row(entry) {
  const { tuple, cut, bytes, state } = entry;
  const note = [state === "failed" && !entry.failure ? "No cause was recorded" : remark(entry), cut && size(bytes)].filter(Boolean).join(" · ");
  const noteCell = h(`span.cell.remark${entry.failure && state === "failed" ? ".bad" : ""}`, { title: note }, note);
  if (state === "values") return [label(tuple.fields.name, ".name"), h("span.cell.fields.mono", null, clip(valueText(tuple.fields.value ?? null), 200)), noteCell];
  return [tags([tuple.type]), h("span.cell.fields.mono", null, fieldList(Object.entries(tuple.fields))), noteCell];
}

function tupleFacts({ tuple, bytes, worker, attempt, since, due, failure }) {
  return [
    pairs([["Size", size(bytes)], ["Worker", worker], ["Attempt", attempt], ["Claimed", since && clock(since)], ["Due", due && clock(due)]]),
    failure && [h("h3", null, "Last failure"),
      pairs([["Error", failure.error], ["Attempts", failure.attempts], ["Worker", failure.worker], ["Time", failure.time && clock(failure.time)]])],
    h("h3", null, "Fields"), jsonBlock(tuple.fields),
  ];
}

// tupleDetail loads one row whole, unless the list has it so.
function tupleDetail({ space, ...query }, key, listed, title, signal) {
  const body = h("div");
  const show = (entry) => {
    fill(title, entry?.tuple.type ?? "No longer here");
    fill(body, entry ? tupleFacts(entry) : h("p.note", null, "It has been taken, or has moved to another of the lists."));
  };
  const whole = loader({
    what: "The tuple", signal, rest: () => Infinity,
    load: (_, signal) => get(path`spaces/${space}/preview`, { query: { ...query, key }, signal }),
    onChange: () => whole.current && show(whole.answer.rows[0]),
  });
  fill(title, listed?.tuple.type ?? "Loading…");
  if (listed && !listed.cut) show(listed);
  else whole.ask(key);
  return [whole.notice, body];
}

function tally({ rows, matches, complete, read }, state) {
  const count = `${complete ? "" : "at least "}${counted(matches, states.get(state)[1])}`;
  return [count, rows.length < matches && `the ${state === "values" ? "first" : "oldest"} ${number(rows.length)} shown`, read > 2000 * pace && `read every ${Math.round(read / pace / 1000)} s`]
    .filter(Boolean).join(", ");
}

// tupleBrowser calls onMove after it has changed the space.
export function tupleBrowser(signal, onMove) {
  let filter = parseFilter();
  let question = null;
  let rows = [];
  let rowsFor = null;

  const preview = loader({
    what: "The list", signal, onChange: update, rest: ({ read }) => Math.max(1000, read / pace),
    load: ({ space, ...query }, signal) => get(path`spaces/${space}/preview`, { query, signal }),
  });
  const refresh = () => (onMove(), preview.refresh());
  const search = filterBox({ label: "Filter tuples", placeholder: "Filter: words, or frame < 10", signal, onLeave: () => list.enter() });
  const tabs = chipBar("States", signal);
  const [total, actions, outcome] = [h("span.total", { id: "total" }), h("div"), outcomeBox()];
  const list = listCard({
    label: "Tuples, oldest first", kind: "tuples", signal, draw: row, columns: [],
    head: h("div.card-head", null, total, actions, search.box),
    open: ({ key }) => go({ open: key }),
  });
  const panel = sidePanel({ label: "Tuple", signal, list, close: () => go({ open: "" }) });

  const showActions = redraw(actions, ({ space, state, type, where, word, any }) => {
    if (state === "values") return h("a.button", { href: linkWith({ open: newValueKey }) }, "Add a value");
    if (state !== "failed" || !any) return null;
    if (word.length > 0) return h("span.note", null, "To retry only some, choose them by type= or conditions.");
    return actionForm({
      verb: type || where.length > 0 ? "Retry these" : "Retry all", outcome,
      run: async () => `${counted((await request("POST", path`spaces/${space}/retry`, { query: { type, where } }).finally(refresh)).count, "tuple")} went back to ${space}.`,
    });
  });

  function update() {
    const { current, answer, error } = preview;
    const { space, state } = question;
    // The last rows stay while a filter waits for its answer, but never stand for another space or state.
    if (current) [rows, rowsFor] = [answer.rows.map((entry) => ({ ...entry, state })), question];
    else if (rowsFor?.space !== space || rowsFor.state !== state) [rows, rowsFor] = [[], question];
    const [, noun, whenEmpty] = states.get(state);
    const isPartial = current && !answer.complete;
    const empty = () => (!current ? unknown(error) : isEmpty(filter) ? loading(whenEmpty) : isPartial ? loading("None among those searched.") : noMatch(noun, filter));
    list.element.dataset.state = state;
    list.show(rows, { question: rowsFor, reason: [current, !error, isPartial], empty, stale: Boolean(error) });
    fill(total, current && tally(answer, state));
    showActions({ ...question, any: current && rows.length > 0 });
    search.showHints([
      ...filter.hints, ...filter.types.slice(1).map((type) => `type=${type} is left out: a tuple has one type.`),
      ...(current && answer.hint ? [`${answer.hint}.`] : []),
      ...(isPartial ? [`Only the oldest ${number(answer.examined)} were searched. A condition, such as frame=437, or type=Job, searches them all.`] : []),
    ]);
  }

  function showPanel(key) {
    const { space, state } = question;
    if (key) list.select(key);
    panel.show(key && [space, state, key].join("\n"), (title, signal) => {
      if (state !== "values") return tupleDetail(question, key, rows.find((entry) => entry.key === key), title, signal);
      return key === newValueKey ? newValue(space, title, refresh) : valueEditor(space, key.slice(1), title, signal, refresh);
    });
  }

  // show takes the address, the space's counts, and whether its view already tells of an outage.
  function show({ item: space, show: wanted, open }, counts, isReported) {
    tabs.element.hidden = list.element.hidden = !space;
    preview.notice.hidden = isReported;
    if (!space) return preview.ask(null);
    const state = states.has(wanted) ? wanted : "tuples";
    if (question?.space !== space || question.state !== state) fill(outcome);
    filter = search.read();
    question = { space, state, type: filter.types[0], where: filter.where, word: filter.words };
    preview.ask(question);
    tabs.show([...states].map(([key, [text]]) => ({ key, text, count: counts[key], chosen: key === state, href: linkWith({ show: key === "tuples" ? "" : key, open: "" }) })));
    update();
    showPanel(open);
  }

  return { elements: [tabs.element, search.hints, preview.notice, list.element, outcome], panel: panel.element, show };
}
