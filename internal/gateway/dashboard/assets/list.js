// A scrolling list that has elements only for the rows in view, so its length costs nothing.

import { h } from "./dom.js";

const overscan = 6;
let lists = 0;

// virtualList shows entries as rows of one height, which CSS sets as --row.
// draw(entry) gives a row's cells, and open(entry) runs on a click or Enter.
export function virtualList({ label, kind, key, draw, open, signal }) {
  const prefix = `list${lists++}-`;
  const canvas = h("div.rows", { role: "presentation" });
  const element = h(`div.list.${kind}`, { role: "listbox", tabindex: "0", "aria-label": label, onscroll: render, onkeydown }, canvas);
  const rows = new Map();
  let entries = [];
  let current = null;

  const rowHeight = () => parseFloat(getComputedStyle(element).getPropertyValue("--row")) || 48;
  const indexOf = (wanted) => entries.findIndex((entry) => key(entry) === wanted);

  function newRow(entry) {
    const onclick = () => {
      select(key(entry));
      open(entry);
    };
    return h("div.row", { role: "option", id: prefix + key(entry), onclick }, draw(entry));
  }

  function render() {
    const height = rowHeight();
    canvas.style.height = `${entries.length * height}px`;
    const first = Math.max(0, Math.floor(element.scrollTop / height) - overscan);
    const shown = entries.slice(first, first + Math.ceil(element.clientHeight / height) + 2 * overscan);
    for (const [entry, row] of rows) {
      if (shown.includes(entry)) continue;
      row.remove();
      rows.delete(entry);
    }
    element.removeAttribute("aria-activedescendant");
    shown.forEach((entry, i) => {
      if (!rows.has(entry)) rows.set(entry, newRow(entry));
      const row = rows.get(entry);
      if (canvas.children[i] !== row) canvas.insertBefore(row, canvas.children[i] ?? null);
      row.style.top = `${(first + i) * height}px`;
      row.ariaPosInSet = first + i + 1;
      row.ariaSetSize = entries.length;
      row.ariaSelected = key(entry) === current;
      if (key(entry) === current) element.setAttribute("aria-activedescendant", row.id);
    });
  }

  function select(wanted) {
    current = wanted;
    render();
  }

  function moveTo(index) {
    index = Math.min(Math.max(index, 0), entries.length - 1);
    const height = rowHeight();
    element.scrollTop = Math.min(Math.max(element.scrollTop, (index + 1) * height - element.clientHeight), index * height);
    select(key(entries[index]));
  }

  function onkeydown(event) {
    if (entries.length === 0) return;
    const at = indexOf(current);
    const page = Math.floor(element.clientHeight / rowHeight());
    const target = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + page, PageUp: at - page, Home: 0, End: entries.length }[event.key];
    if (target !== undefined) moveTo(target);
    else if (event.key === "Enter" && at >= 0) open(entries[at]);
    else return;
    event.preventDefault();
  }

  // show replaces the entries. A reader who has scrolled keeps the same row at the top.
  function show(next) {
    const height = rowHeight();
    const top = element.scrollTop;
    const anchorAt = Math.floor(top / height);
    const anchor = top > 0 ? entries[anchorAt] : undefined;
    entries = next;
    canvas.style.height = `${entries.length * height}px`;
    const movedTo = anchor ? indexOf(key(anchor)) : -1;
    if (movedTo >= 0 && movedTo !== anchorAt) element.scrollTop = top + (movedTo - anchorAt) * height;
    render();
  }

  const resizes = new ResizeObserver(render);
  resizes.observe(element);
  signal.addEventListener("abort", () => resizes.disconnect());

  return {
    element, show, select,
    inView: () => [...rows.keys()],
    enter() {
      element.focus();
      if (entries.length > 0) moveTo(0);
    },
  };
}
