// A card with a scrolling list, which has elements only for the rows in view, so that its length costs nothing.

import { fill, h, redraw } from "./dom.js";
import { counted } from "./parts.js";

const overscan = 6;
let rowsMade = 0;

// listCard shows entries as rows of one height, which CSS sets as --row. Each entry has a key that stays its own.
// draw(entry) gives a row's cells, and open(entry) runs on a click or Enter. columns are [title, class].
export function listCard({ label, kind, columns, head, draw, open, signal }) {
  const canvas = h("div.rows", { role: "presentation" });
  const list = h(`div.list.${kind}`, { role: "listbox", tabindex: "0", "aria-label": label, onscroll: render, onkeydown, onclick }, canvas);
  const titles = h(`div.columns.${kind}`, { "aria-hidden": "true" }, columns.map(([title, name]) => h("span", { class: name }, title)));
  const blank = h("div.blank");
  const held = h("button.held", { type: "button", hidden: true, onclick: catchUp });
  const element = h("div.card.grow", null, head, titles, list, blank, held);

  const rows = new Map(); // {row, entry} by key
  let entries = [];
  let waiting = null; // Newer entries, which would move what the reader is at.
  let selected = null;
  let pointerY = null;
  let pressed = false;
  let lastQuestion;
  let drawBlank = null;
  const showBlank = redraw(blank, () => drawBlank?.());

  const rowHeight = () => parseFloat(getComputedStyle(list).getPropertyValue("--row")) || 48;
  const indexAt = (y) => Math.floor((list.scrollTop + y - list.getBoundingClientRect().top) / rowHeight());
  const indexIn = (among, key) => among.findIndex((entry) => entry.key === key);

  function render() {
    const height = rowHeight();
    const first = Math.max(0, Math.floor(list.scrollTop / height) - overscan);
    const shown = entries.slice(first, first + Math.ceil(list.clientHeight / height) + 2 * overscan);
    canvas.style.height = `${entries.length * height}px`;
    for (const [key, { row }] of rows) {
      if (indexIn(shown, key) >= 0) continue;
      row.remove();
      rows.delete(key);
    }
    list.removeAttribute("aria-activedescendant");
    shown.forEach((entry, i) => {
      const made = rows.get(entry.key) ?? { row: h("div.row", { role: "option", id: `row${rowsMade++}` }) };
      const { row } = made;
      rows.set(entry.key, { row, entry });
      if (made.entry !== entry) fill(row, draw(entry));
      if (canvas.children[i] !== row) canvas.insertBefore(row, canvas.children[i] ?? null);
      row.style.top = `${(first + i) * height}px`;
      row.ariaPosInSet = first + i + 1;
      row.ariaSetSize = entries.length;
      row.ariaSelected = entry.key === selected;
      if (entry.key === selected) list.setAttribute("aria-activedescendant", row.id);
    });
  }

  function select(key) {
    selected = key;
    render();
  }

  function moveTo(index) {
    index = Math.min(Math.max(index, 0), entries.length - 1);
    const height = rowHeight();
    list.scrollTop = Math.min(Math.max(list.scrollTop, (index + 1) * height - list.clientHeight), index * height);
    select(entries[index].key);
  }

  function onclick(event) {
    const entry = [...rows.values()].find(({ row }) => row.contains(event.target))?.entry;
    if (!entry) return;
    select(entry.key);
    open(entry);
  }

  function onkeydown(event) {
    if (entries.length === 0) return;
    const at = indexIn(entries, selected);
    const page = Math.floor(list.clientHeight / rowHeight());
    const target = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + page, PageUp: at - page, Home: 0, End: entries.length }[event.key];
    if (target !== undefined) moveTo(target);
    else if (event.key === "Enter" && at >= 0) open(entries[at]);
    else return;
    event.preventDefault();
  }

  // shift is by how many rows to scroll so that the reader's place stays where it is, or null if scrolling cannot do that.
  function shift(next) {
    const aimedAt = pointerY === null ? -1 : indexAt(pointerY);
    const top = Math.floor(list.scrollTop / rowHeight());
    const bottom = Math.min(top + list.clientHeight / rowHeight(), entries.length);
    let by = list.scrollTop > 0 ? null : 0;
    for (let i = top; by === null && i < bottom; i++) {
      const now = indexIn(next, entries[i].key);
      if (now >= 0) by = now - i;
    }
    if (!entries[aimedAt] || by === null) return by;
    const wanted = list.scrollTop + by * rowHeight();
    const canScroll = by === 0 || (wanted >= 0 && wanted <= next.length * rowHeight() - list.clientHeight);
    return canScroll && next[aimedAt + by]?.key === entries[aimedAt].key ? by : null;
  }

  function adopt(next, scrollTop) {
    [entries, waiting, held.hidden] = [next, null, true];
    element.classList.toggle("is-blank", entries.length === 0);
    canvas.style.height = `${entries.length * rowHeight()}px`;
    if (list.scrollTop !== scrollTop) list.scrollTop = scrollTop;
    render();
  }

  function offer(next) {
    const by = next.length === 0 && pointerY === null ? 0 : shift(next);
    if (by !== null && !pressed) return adopt(next, list.scrollTop + by * rowHeight());
    waiting = next;
    if (by !== null) return;
    const known = new Set(entries.map((entry) => entry.key));
    const added = next.filter((entry) => !known.has(entry.key)).length;
    fill(held, added > 0 ? `Show ${counted(added, "new row")}` : "Show the latest changes").hidden = false;
  }

  function catchUp() {
    adopt(waiting ?? entries, 0);
    list.focus();
  }

  const retry = () => waiting && offer(waiting);
  const on = (target, type, listener) => target.addEventListener(type, listener, { signal });
  on(list, "pointermove", (event) => (pointerY = event.clientY));
  on(list, "pointerdown", () => (pressed = true));
  on(list, "pointerleave", (event) => {
    if (event.relatedTarget === held) return;
    pointerY = null;
    if (event.pointerType === "mouse") retry();
  });
  on(held, "pointerleave", () => (pointerY = null));
  // The click comes after these, and must find its row where it was.
  for (const type of ["pointerup", "pointercancel"]) on(document, type, () => setTimeout(() => ((pressed = false), retry()), 50));

  const resizes = new ResizeObserver(render);
  resizes.observe(list);
  on(signal, "abort", () => resizes.disconnect());

  return {
    element, select,
    focus: () => list.focus(),
    // show replaces the entries. While question stays the same, so does the reader's place. If there are
    // no entries, empty() says why; it is drawn again when reason changes. Stale rows are dimmed.
    show(next, { question, reason, empty, stale = false }) {
      const isNew = JSON.stringify(question) !== lastQuestion;
      lastQuestion = JSON.stringify(question);
      drawBlank = empty;
      showBlank([question, reason]);
      element.classList.toggle("is-stale", stale);
      if (isNew) adopt(next, 0);
      else offer(next);
    },
    // repaint draws the rows again, for what draw takes from elsewhere than the entry.
    repaint() {
      for (const made of rows.values()) made.entry = { ...made.entry };
      if (!pressed) render();
    },
    enter() {
      list.focus();
      if (entries.length > 0) moveTo(0);
    },
  };
}
