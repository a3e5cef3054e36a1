// The pieces that several views share.

import { fill, h, icon } from "./dom.js";

const maxFields = 12;
const maxShownAtOnce = 20_000;

const numbers = new Intl.NumberFormat("en");
const clocks = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const days = new Intl.DateTimeFormat("en-GB", { day: "numeric", month: "short" });

export const number = (n) => numbers.format(n);
export const plural = (n, noun) => (n === 1 ? noun : noun.replace(/x$/, "xe") + "s");
export const counted = (n, noun) => `${number(n)} ${plural(n, noun)}`;
export const byText = new Intl.Collator("en", { numeric: true }).compare;

// clock gives a time of day, with its date unless that is today.
export function clock(time) {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString() ? clocks.format(date) : `${days.format(date)} ${clocks.format(date)}`;
}

export function size(bytes) {
  return bytes < 1e3 ? counted(bytes, "byte") : bytes < 1e6 ? `${Math.round(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

export function duration(seconds) {
  if (seconds < 100) return `${Math.ceil(seconds)} s`;
  if (seconds < 6000) return `${Math.round(seconds / 60)} min`;
  if (seconds < 172800) return `${Math.round(seconds / 3600)} h`;
  return `${number(Math.round(seconds / 86400))} d`;
}

// valueText shows a field as people type it: text bare, and the rest as JSON.
export function valueText(value) {
  if (typeof value === "string") return value === "" ? '""' : value;
  return value?.$time ?? JSON.stringify(value);
}

export function clip(text, most) {
  return text.length > most ? `${text.slice(0, most - 1).toWellFormed()}…` : text;
}

// fieldList shows the first of a list of [name, value] on one line.
export function fieldList(entries) {
  return [
    entries.slice(0, maxFields).map(([name, value]) => h("span.field", null, h("span.key", null, clip(name, 60), "="), clip(valueText(value), 200))),
    more(entries, maxFields),
  ];
}

// more says how much of a list is past the first few.
export const more = (list, shown) => list.length > shown && h("span.key", null, ` +${number(list.length - shown)} more`);

// label shows a name on one line. A long one loses its end, whichever way it is written.
export const label = (text, classes = "") => h(`span.cell${classes}`, { dir: "auto", title: text }, text);
export const tag = (text) => h("span.tag", { dir: "auto", title: text }, text);
export const tags = (texts) => h("span.cell.types", null, texts.slice(0, 4).map(tag), more(texts, 4));
export const mono = (text) => h("span.mono", null, text);
export const shortIDLength = 8;
export const shortID = (id) => h("span.mono.key", { title: id }, id.slice(0, shortIDLength));
export const badge = (tone, text) => h(`span.badge.${tone}`, null, text);

export function heading(title, ...rest) {
  return h("div.heading", null, h("h1", null, title), rest);
}

export function searchBox(attributes) {
  const input = h("input", { type: "search", spellcheck: "false", autocomplete: "off", autocapitalize: "off", ...attributes });
  return { input, box: h("label.search", null, icon("search"), input, h("kbd", { "aria-hidden": "true" }, "/")) };
}

// The flag that commands need to reach this server's group.
let groupFlag = "";

export function setGroups(groups) {
  const quoted = /^[\w.-]+$/.test(groups[0]) ? groups[0] : `'${groups[0].replaceAll("'", "'\\''")}'`;
  groupFlag = groups.includes("public") ? "" : ` --group ${quoted}`;
  for (const flag of document.querySelectorAll(".group-flag")) fill(flag, groupFlag);
}

// command shows a line to type. The flag goes before any "--".
function command(line) {
  const [own, ...wrapped] = line.split(/(?= -- )/);
  return h("pre.command", null, own, h("span.group-flag", null, groupFlag), wrapped);
}

// emptyState says why there is nothing to show, and what to type to change that.
export function emptyState(iconName, title, text, ...commands) {
  return h("div.empty", null,
    h("div.empty-icon", null, icon(iconName)), h("h2", null, title), h("p", null, text),
    commands.map(command));
}

export function table(columns, rows) {
  return h("div.table", null, h("table", null,
    h("thead", null, h("tr", null, columns.map((name) => h("th", { scope: "col" }, name)))),
    h("tbody", null, rows.map((cells) => h("tr", null, cells.map((cell, i) => h("td", { "data-label": columns[i] }, cell)))))));
}

export function stat(count, name, tone = "plain") {
  return h(`div.stat.${tone}`, null, h("span.stat-value", null, number(count)), " ", h("span.stat-label", null, name));
}

export const loading = (text) => h("p.loading", null, text);

// unknown stands in for a list that has not been loaded, which must not look like an empty one.
export const unknown = (error) => loading(error ? "Not known just now." : "Loading…");

// pairs shows a list of [name, value], less those that have no value.
export function pairs(entries) {
  return h("dl.pairs", null, entries.filter((entry) => entry?.[1]).map(([name, value]) =>
    h("div", null, h("dt", { dir: "auto" }, name), h("dd.mono", null, value))));
}

// jsonBlock shows a value. Of a long one it shows the start, says so, and offers the rest.
export function jsonBlock(value) {
  const text = JSON.stringify(value, null, 2);
  const block = h("pre.result", { tabindex: "0" }, clip(text, maxShownAtOnce));
  const showAll = () => {
    fill(block, text).focus();
    notice.remove();
  };
  const notice = h("p.note.cut", null, `The first ${number(maxShownAtOnce)} of ${number(text.length)} characters.`,
    h("button", { type: "button", onclick: showAll }, "Show all"));
  return [text.length > maxShownAtOnce && notice, block];
}
